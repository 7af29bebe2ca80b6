# Images of noise, and mean rewards from a ResNet trained on CIFAR-10 (the ROFU paper): 10 arms.
# A classifier answers much alike to all noise, so a few arms are nearly always the best.
# A run records its held-out accuracy, and its weights' checksum is part of the run's identity.
_target_: bandit_sweep.envs.resnet_reward.ResNetReward
horizon: 2000
noise_variance: 0.5
image_size: 32
depth: 20
width: 16
epochs: 3
