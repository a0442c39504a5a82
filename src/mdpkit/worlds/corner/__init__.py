"""A point that drives along a track."""

__all__: list[str] = []
