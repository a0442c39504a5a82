"""The public names of comparing methods."""

from mdpkit.experiments.bootstrap import Interval, mean_interval, paired_difference
from mdpkit.experiments.comparing import compare
from mdpkit.experiments.comparison import Comparison
from mdpkit.experiments.contenders import Checkpoint, Contender
from mdpkit.experiments.scoring import agreement

__all__ = [
    "Checkpoint",
    "Comparison",
    "Contender",
    "Interval",
    "agreement",
    "compare",
    "mean_interval",
    "paired_difference",
]
