"""A teacher that is a table acts inside the compiled loop, and makes the choices that it would make step by step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.agents.following import Follower, follow
from mdpkit.agents.live import Live
from mdpkit.agents.protocol import Moment, Transition, begin, observe
from mdpkit.agents.tally import Tally
from mdpkit.experiments.followers import on_names
from mdpkit.worlds.protocol import World


class Taught(NamedTuple):
    inner: Any
    teacher: Follower

    def begin(self, moment: Moment) -> int:
        return begin(self.inner, Moment(moment.state, moment.step, moment.episode, follow(self.teacher, moment.state)))

    def observe(self, taken: Transition, moment: Moment) -> int:
        taught = -1 if taken.last and taken.discount == 0 else follow(self.teacher, moment.state)
        return observe(self.inner, taken, Moment(moment.state, moment.step, moment.episode, taught))


@dataclass(frozen=True)
class TaughtPupil:
    live: Live
    teacher: Follower

    @property
    def learner(self) -> Taught:
        return Taught(self.live.learner, self.teacher)

    @property
    def tally(self) -> Tally:
        return self.live.tally

    def attend(self) -> None:
        self.live.attend()


def taught_pupil(world: Any, live: Any, teacher: Any) -> Any:
    """What the loop can drive, or None where the teacher must be asked, or its answers checked, at each step."""
    is_table = not (callable(teacher) or hasattr(teacher, "act") or isinstance(teacher, str))
    if not (isinstance(world, World) and world.finite and is_table and hasattr(live.learner, "table")):
        return None
    if world.masked or getattr(teacher, "horizon", None) is not None:
        return None
    follower = on_names(live.states, live.actions, teacher, live.learner.table.random)
    return TaughtPupil(live, follower) if np.diff(follower.first).all() else None
