"""The finished runs of a comparison: a folder for each contender's fingerprint, and in it a file for each seed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import mdpkit
from mdpkit.experiments.entrants import COSTS, Entrant, Figures
from mdpkit.experiments.fingerprints import fingerprint
from mdpkit.experiments.shipping import Job
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.files import replacing


class Journal:
    def __init__(self, folder: Path, entrants: Sequence[Entrant]) -> None:
        self._folder, self._entrants = folder, entrants
        self._keys = [fingerprint((mdpkit.__version__, entrant)) for entrant in entrants]
        try:
            for key in self._keys:
                (folder / key).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._refusal(error) from error

    def _path(self, job: Job) -> Path:
        return self._folder / self._keys[job[0]] / f"{job[1]}.json"

    def read(self, job: Job) -> list[Figures] | None:
        """None for a run that is missing, damaged or another's. It is then made again."""
        try:
            kept = json.loads(self._path(job).read_bytes())
            rows = [{name: float(figure) for name, figure in row.items()} for row in kept["figures"]]
            ours = (kept["settings"], kept["seed"]) == (self._keys[job[0]], job[1])
        except (OSError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            return None
        whole = len(rows) == len(self._entrants[job[0]].checkpoints) and all(row.keys() - COSTS for row in rows)
        return rows if ours and whole else None

    def write(self, job: Job, rows: list[Figures]) -> None:
        kept = {"settings": self._keys[job[0]], "seed": job[1], "figures": rows}
        try:
            with replacing(self._path(job)) as file:
                file.write(json.dumps(kept).encode())
        except OSError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: OSError) -> ModelError:
        return ModelError(f"cannot keep runs in {self._folder}: {error.strerror}. Choose another folder for out=.")
