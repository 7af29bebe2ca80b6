"""The output folder: how it is written, and how it is read back."""
