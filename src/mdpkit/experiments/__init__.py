"""Worlds and agents put together: learning and simulating."""
