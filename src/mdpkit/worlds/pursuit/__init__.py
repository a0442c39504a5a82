"""A robot that chases another."""

__all__: list[str] = []
