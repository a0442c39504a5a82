"""The rows of a log, put in order and split into episodes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Indices, Mask
from mdpkit.model.columns import Table
from mdpkit.model.grouping import permuted, stable_order
from mdpkit.model.times import readings


class Ordering(NamedTuple):
    ended: Mask  # by row
    episode: Indices | None  # by row, if the log says
    order: NDArray[np.intp] | None  # None if the rows are in order already
    linked: Mask  # by row in order, but for the last: whether the next is of the same episode


def ordering_of(table: Table, by_time: bool = False, time_format: str | None = None) -> Ordering:
    """`by_time` sorts even a log that has no episodes."""
    (ended, stopped), episode = _endings(table), _episodes(table)
    order = _order(table, episode, time_format) if by_time or episode is not None else None
    linked = ~(stopped if order is None else permuted(stopped, order))[:-1]
    if episode is not None:
        runs = episode if order is None else permuted(episode, order)
        linked &= runs[:-1] == runs[1:]
    return Ordering(ended, episode, order, linked)


def _endings(table: Table) -> tuple[Mask, Mask]:
    """The rows that ended an episode, and those that ended or cut one."""
    ended = table.flags("terminated") if "terminated" in table else np.zeros(len(table.frame), bool)
    if "truncated" not in table:
        return ended, ended
    cut = table.flags("truncated")
    if "done" in str(table.header.get("terminated")).casefold():  # the older convention: done either way
        ended &= ~cut
    return ended, ended | cut


def _episodes(table: Table) -> Indices | None:
    if "episode" not in table:
        return None
    table.require("episode", mend="Fill it in, or delete the whole episode: without the row, two steps would join.")
    return table.names("episode", "episode")[1][0]


def _order(table: Table, episode: Indices | None, time_format: str | None) -> NDArray[np.intp] | None:
    """The rows by episode and time, or None if each episode is already together and in order."""
    n = len(table.frame)
    episode = np.zeros(n, np.uint32) if episode is None else episode
    same = episode[1:] == episode[:-1]
    together = n - np.count_nonzero(same) == int(episode.max()) + 1
    if "time" not in table:
        return None if together else stable_order(episode)
    ways = readings(table, time_format)
    if together and all((~same | (time[1:] > time[:-1])).all() for time in ways.values()):
        return None
    (way, order), *others = ((way, _sorted(episode, time)) for way, time in ways.items())
    for other_way, other in others:
        for row in order[order != other][:1]:
            forms = {"day first": "%d/%m/%Y", "month first": "%m/%d/%Y", "year first": "%y/%m/%d"}
            fault = f"is {table['time'].iloc[row]!r:.60}, and the dates could be {way} or {other_way}"
            mend = f"Spell their form, as in time_format={forms[way]!r} or {forms[other_way]!r}."
            table.refuse("time", row, f"{fault}, which puts the rows in different orders. {mend}")
    if "next_state" not in table:
        time = permuted(ways[way], order)
        tied = np.flatnonzero(time[1:] == time[:-1])
        for at in tied[episode[order[tied]] == episode[order[tied + 1]]][:1]:
            fault = f"repeats the time of {table.place(int(order[at]))}, in the same episode"
            table.refuse("time", order[at + 1], f"{fault}, so their order is not known. Delete one, or mend its time.")
    return order


def _sorted(episode: Indices, time: NDArray[Any]) -> NDArray[np.intp]:
    if (time[1:] >= time[:-1]).all():
        return stable_order(episode)
    if time.dtype == np.int64 and (span := int(time.max()) - int(time.min()) + 1) * (int(episode.max()) + 1) < 2**32:
        keys = (time - time.min()).astype(np.uint32)
        keys += episode * np.uint32(span)
        return stable_order(keys)
    by_time = stable_order(time)
    return permuted(by_time, stable_order(permuted(episode, by_time)))
