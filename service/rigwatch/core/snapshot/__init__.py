"""The stored form of the core's state, and its migrations."""
