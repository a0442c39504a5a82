"""The public names of continuous states and actions."""

__all__: list[str] = []
