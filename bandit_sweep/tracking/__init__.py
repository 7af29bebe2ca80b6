"""Weights & Biases, as a mirror of the output folder.

A job's `Mirror` turns runs into `Update`s and pipes them to a relay, a process of its own, whose `Sender`
speaks to wandb. So nothing that wandb does can slow, stop or change a run. `upload` uses a `Sender` directly.
"""
