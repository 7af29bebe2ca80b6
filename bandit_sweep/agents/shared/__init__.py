"""The bases that the algorithms share."""
