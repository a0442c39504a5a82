"""Which column of a table plays which role, going by the usual spellings of its header."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mdpkit.foundations.errors import ModelError, listing, suggest

_SPELLINGS = {
    "state": "state s st from fromstate statefrom idstatefrom currentstate current source sourcestate src origin "
    "startstate stateid idstate statename statet obs observation",
    "action": "action a at act idaction actionid actionname actiont decision choice control bestaction optimalaction",
    "next_state": "nextstate next sp sprime s2 st1 snext nexts ns to tostate stateto idstateto statenext stateprime "
    "newstate nextstateid statet1 successor successorstate target targetstate destination destinationstate dest dst "
    "endstate nextobs nextobservation obsnext",
    "probability": "probability p pr prob proba probs probabilities transitionprobability transitionprob transprob "
    "chance likelihood",
    "reward": "reward r rt rt1 rew rewards payoff profit utility immediatereward expectedreward",
    "cost": "cost c costs immediatecost expectedcost",
    "terminated": "terminated terminal terminals terminates done dones ended isterminal isterminated isdone",
    "truncated": "truncated timeout timeouts istruncated",
    "duration": "duration durations sojourn sojourntime holdingtime",
    "episode": "episode episodeid idepisode ep trajectory trajectoryid",
    "time": "time t step timestep timestamp",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ASIDE = re.compile(r"(?<=\S)\s*(\([^()]*\)|\[[^][]*\])\s*$")  # as in "Cost (EUR)" and "P(s'|s,a)"
_PRIME = re.compile("(?<=\\w)['\u2019\u2032]$")


def _squeezed(header: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(header)).casefold()))


def _usual_role(header: object) -> str | None:
    text = str(header).strip()[:100]
    if "next" in text.casefold() and (role := _ROLES.get(_squeezed(text))):  # "State (next)"
        return role
    return _ROLES.get(_squeezed(_PRIME.sub("prime", _ASIDE.sub("", text))))


def _either(role: str) -> str:
    return "reward or cost" if role == "reward" else role


@dataclass(frozen=True)
class Wanted:
    """The roles that a table must and may have, and the user's own headers for any of them.

    A cost column stands in for a reward column. Roles that are in neither list are not looked for.
    """

    required: Sequence[str]
    optional: Sequence[str] = ()
    columns: Mapping[str, Hashable] | None = None
    _given: dict[str, Hashable] = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping | None):
            raise ModelError(f"columns= must be a dict such as {{'state': 'my header'}}, not {self.columns!r}.")
        given = {}
        for key, header in (self.columns or {}).items():
            role = _usual_role(key)
            if role is None or role not in self.roles:
                raise ModelError(
                    f"columns= takes a role and then your header, and {key!r} is not a role. {suggest(key, self.roles)}"
                )
            given[role] = header
        object.__setattr__(self, "_given", given)

    @property
    def roles(self) -> list[str]:
        roles = [*self.required, *self.optional]
        return [*roles, "cost"] if "reward" in roles else roles

    def candidates(self, headers: Sequence[Any]) -> dict[str, list[int]]:
        """The positions of the headers that could play each role."""
        found: dict[str, list[int]] = {}
        for role, own in self._given.items():
            exact = [at for at, header in enumerate(headers) if header == own]
            if close := exact or [at for at, header in enumerate(headers) if _squeezed(header) == _squeezed(own) != ""]:
                found[role] = close
        taken = {at for positions in found.values() for at in positions}
        settled = {*self._given, *(("reward", "cost") if self._given.keys() & {"reward", "cost"} else ())}
        open_roles = set(self.roles) - settled
        for at, header in enumerate(headers):
            if at not in taken and (usual := _usual_role(header)) is not None and usual in open_roles:
                found.setdefault(usual, []).append(at)
        return found

    def missing(self, found: Mapping[str, object]) -> list[str]:
        needed = dict.fromkeys([*self.required, *self._given])
        return [role for role in needed if role not in found and not (role == "reward" and "cost" in found)]

    def find(self, headers: Sequence[Any], place: str) -> dict[str, int]:
        """The position of each role that is present. `place` says where the headers are."""
        found = self.candidates(headers)
        shown = listing((header[:40] if isinstance(header, str) else header for header in headers if header != ""), 12)
        for role in self.missing(found):
            if role in self._given:
                own = self._given[role]
                raise ModelError(f"{place}: there is no column {own!r} for the {role}. {suggest(own, headers)}")
            others = [other for other in self.missing(found) if other != role and other not in self._given]
            raise ModelError(
                f"{place}: there is no {role} column among {shown}. "
                f"Add one, or say which it is: columns={{{role!r}: 'its header'}}."
                + (f" Do the same for: {', '.join(map(_either, others))}." if others else "")
                + (" For costs, the role is cost." if role == "reward" else "")
            )
        rivals = found | {"reward": found.get("reward", []) + found.get("cost", [])}
        for role, positions in rivals.items():
            if len(positions) > 1:
                one, other = (headers[at] for at in positions[:2])
                mend = "Rename one." if one == other else f"Say which it is: columns={{{role!r}: {one!r}}}."
                raise ModelError(f"{place}: both {one!r} and {other!r} could be the {role} column. {mend}")
        position = {role: positions[0] for role, positions in found.items()}
        if "cost" not in position and "reward" in position and _usual_role(headers[position["reward"]]) == "cost":
            position["cost"] = position.pop("reward")
        return position
