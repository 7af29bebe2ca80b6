"""Readers that give a user's table, in a file or a frame, as batches of Arrow arrays."""
