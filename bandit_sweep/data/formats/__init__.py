"""Formats that a publisher fixed."""
