# Images of noise, and mean rewards from a ResNet trained on CIFAR-10 (the ROFU paper): 10 arms.
_target_: bandit_sweep.envs.resnet_reward.ResNetReward
horizon: 2000
noise_variance: 0.5
image_size: 32
depth: 20
width: 16
epochs: 3
