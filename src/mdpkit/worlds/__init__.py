"""Simulators, and the parts from which to write one."""

from mdpkit.foundations.compiling import inline
from mdpkit.foundations.randomness import below, normal, uniform
from mdpkit.worlds.protocol import World, allows, duration, final_value, reset, step
from mdpkit.worlds.sampling import from_model

__all__ = [
    "World",
    "allows",
    "below",
    "duration",
    "final_value",
    "from_model",
    "inline",
    "normal",
    "reset",
    "step",
    "uniform",
]
