"""García, González, Sucar and Morales, Modeling vs. learning: a comparison of two approaches to a pursuit."""

from mdpkit.studies.pursuit.findings import study

__all__ = ["study"]
