"""The public names of comparing methods."""

__all__: list[str] = []
