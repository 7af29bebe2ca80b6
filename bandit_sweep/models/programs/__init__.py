"""Compiles a torch function of one model's tensors into a program, which one kernel runs for every model.

A model's tensors then stay in the CPU's cache, and neither Python nor torch has any work to do between its
operations. `recorder` turns operators into instructions, and `program` lays them out for the kernel.
"""
