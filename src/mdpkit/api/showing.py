"""The public names of plots and reports."""

__all__: list[str] = []
