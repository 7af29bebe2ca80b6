"""Starts a plan's jobs, on this machine or on a cluster."""
