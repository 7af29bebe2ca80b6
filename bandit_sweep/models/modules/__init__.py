"""Any `nn.Module` as a network: compiled for the CPU's kernel, batched by `vmap`, or else lane by lane."""
