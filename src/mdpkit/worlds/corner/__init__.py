"""Kochenderfer and Hayes's Corner World, on any polygonal track."""

from mdpkit.worlds.corner.track import Track
from mdpkit.worlds.corner.world import CornerWorld

__all__ = ["CornerWorld", "Track"]
