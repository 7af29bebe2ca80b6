"""The small things that every room uses: contexts, lanes, checked settings, saved state and messages."""
