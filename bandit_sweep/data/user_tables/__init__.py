"""Users' own tables and logs: from a file as it was saved to typed, encoded columns."""
