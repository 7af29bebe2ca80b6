"""The bases that the environments share."""
