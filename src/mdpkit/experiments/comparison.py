"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpkit.experiments.bootstrap import Interval, bands, mean_interval, paired_difference
from mdpkit.experiments.entrants import LABELS
from mdpkit.foundations.arrays import Floats
from mdpkit.foundations.errors import ModelError, suggest

if TYPE_CHECKING:
    import pandas as pd


class Failure(NamedTuple):
    agent: Any
    seed: int
    error: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    names: tuple[Any, ...]
    seeds: tuple[int, ...]
    unit: str
    checkpoints: tuple[int, ...]
    table: Mapping[str, Floats]  # by figure: [contender, seed, checkpoint], NaN where a run failed
    minimize: bool
    failures: tuple[Failure, ...] = ()

    def figures(self, name: Any, figure: str | None = None) -> Floats:
        """[seed, checkpoint]: one contender's score, or any other figure."""
        if name not in self.names:
            raise ModelError(f"there is no contender {name!r}. {suggest(name, self.names)}")
        if figure is not None and figure not in self.table:
            raise ModelError(f"there is no figure {figure!r}. {suggest(figure, self.table)}")
        return self.table[figure or next(iter(self.table))][self.names.index(name)]

    def _column(self, at: int | None) -> int:
        if at is not None and at not in self.checkpoints:
            raise ModelError(f"there is no checkpoint at {at!r} {self.unit}. Choose from {list(self.checkpoints)}.")
        return -1 if at is None else self.checkpoints.index(at)

    def mean(self, name: Any, figure: str | None = None, *, at: int | None = None, level: float = 0.95) -> Interval:
        return mean_interval(self.figures(name, figure)[:, self._column(at)], level)

    def difference(
        self, first: Any, second: Any, figure: str | None = None, *, at: int | None = None, level: float = 0.95
    ) -> Interval:
        return paired_difference(*(self.figures(name, figure)[:, self._column(at)] for name in (first, second)), level)

    def curves(self, figure: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        import pandas as pd

        index = pd.MultiIndex.from_product([self.names, self.checkpoints], names=["agent", "checkpoint"])
        ends = bands(np.hstack([self.figures(name, figure) for name in self.names]), level)
        return pd.DataFrame(ends.T, index, ["mean", "low", "high"]).reset_index()

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        index = pd.MultiIndex.from_product([self.names, self.seeds, self.checkpoints], names=LABELS)
        return pd.DataFrame({name: figures.ravel() for name, figures in self.table.items()}, index).reset_index()

    def summary(self) -> pd.DataFrame:
        import pandas as pd

        rows = [self.mean(name)._asdict() for name in self.names]
        frame = pd.DataFrame(rows, pd.Index(self.names, name="agent")).rename(
            columns={"estimate": next(iter(self.table))}
        )
        return frame.assign(**{name: figures[:, :, -1].mean(axis=1) for name, figures in self.table.items()})
