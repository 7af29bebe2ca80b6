"""The bases of users' own classes, and what lets the engine play them."""
