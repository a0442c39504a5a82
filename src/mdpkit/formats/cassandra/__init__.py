"""Cassandra's `.pomdp` and `.mdp` files."""

from mdpkit.formats.cassandra.reading import read
from mdpkit.formats.cassandra.writing import write

__all__ = ["read", "write"]
