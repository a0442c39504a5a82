"""The public names of learning and simulating."""

import mdpkit.worlds as worlds
from mdpkit.experiments.episodes import Simulation
from mdpkit.experiments.simulating import simulate

__all__ = ["Simulation", "simulate", "worlds"]
