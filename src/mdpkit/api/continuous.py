"""The public names of continuous states and actions."""

from mdpkit.agents.partition.agent import AdaptivePartition
from mdpkit.display import regions  # noqa: F401  (which registers the plot and the page)
from mdpkit.experiments.partitioned import PartitionRun

__all__ = ["AdaptivePartition", "PartitionRun"]
