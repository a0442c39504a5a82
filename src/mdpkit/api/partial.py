"""The public names for worlds that are only partly observed."""

import mdpkit.display.partial  # noqa: F401 (registers the plots and pages)
from mdpkit.worlds.partial.aliasing import aliasing
from mdpkit.worlds.partial.scoring import MemorylessScore
from mdpkit.worlds.partial.search import BestMemoryless, best_memoryless

__all__ = ["BestMemoryless", "MemorylessScore", "aliasing", "best_memoryless"]
