"""A robot that chases another."""

from mdpkit.worlds.pursuit.abstraction import Blob, Pursuer
from mdpkit.worlds.pursuit.world import Pursuit

__all__ = ["Blob", "Pursuer", "Pursuit"]
