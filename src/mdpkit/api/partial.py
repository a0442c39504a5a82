"""The public names of partly observed worlds."""

__all__: list[str] = []
