"""Storm's explicit format, DRN."""

from mdpkit.formats.drn.reading import read
from mdpkit.formats.drn.writing import write

__all__ = ["read", "write"]
