"""Worlds that are only partly observed."""

__all__: list[str] = []
