"""Crook and Hayes, Could Active Perception Aid Navigation of Partially Observable Grid Worlds? (2003)."""

from mdpkit.studies.oracles.experiments import study

__all__ = ["study"]
