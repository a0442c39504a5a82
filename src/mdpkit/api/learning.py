"""The public names of learning and simulating."""

import mdpkit.worlds as worlds
from mdpkit.agents.agent import Agent
from mdpkit.agents.dyna import DynaQ
from mdpkit.agents.live import Live
from mdpkit.agents.model_based import ModelBased
from mdpkit.agents.schedules import ExponentialDecay, LinearDecay, PolynomialDecay
from mdpkit.agents.sweeping import PrioritizedSweeping
from mdpkit.agents.temporal import DoubleQLearning, ExpectedSarsa, QLearning, Sarsa
from mdpkit.experiments.episodes import Simulation
from mdpkit.experiments.learning import learn
from mdpkit.experiments.run import Run
from mdpkit.experiments.simulating import simulate
from mdpkit.worlds.outside import to_gymnasium

__all__ = [
    "Agent",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "ExponentialDecay",
    "LinearDecay",
    "Live",
    "ModelBased",
    "PolynomialDecay",
    "PrioritizedSweeping",
    "QLearning",
    "Run",
    "Sarsa",
    "Simulation",
    "learn",
    "simulate",
    "to_gymnasium",
    "worlds",
]
