"""Policies: what a run has learned, with the encoding of its table, ready to choose for new rows."""
