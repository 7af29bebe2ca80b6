"""A log of past decisions: its checks, and the two ways to judge an agent on it."""
