"""From a resolved config to an agent, an environment and the description of their run. It needs no Hydra."""
