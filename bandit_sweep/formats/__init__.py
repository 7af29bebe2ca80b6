"""A module for each format of file, which parses it into the cache."""
