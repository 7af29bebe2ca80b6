"""The output folder: how it is written, and how it is read back."""

from bandit_sweep.results.loading import Results

__all__ = ["Results"]
