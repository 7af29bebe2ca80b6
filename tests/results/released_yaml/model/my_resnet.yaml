# A CIFAR-style ResNet with BatchNorm, for image contexts.
_target_: bandit_sweep.models.resnet.ResNet
depth: 32  # 6n + 2: 8, 14, 20, 32, ...
width: 16  # channels of the first stage
