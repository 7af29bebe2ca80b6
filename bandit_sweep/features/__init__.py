"""From the raw cells of a table to contexts, for training and serving alike."""
