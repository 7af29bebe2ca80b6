"""The formats of file that several environments read. Each module parses one into the cache."""
