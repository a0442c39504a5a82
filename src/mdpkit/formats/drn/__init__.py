"""Storm's explicit format, DRN."""

from mdpkit.formats.drn.reading import read

__all__ = ["read"]
