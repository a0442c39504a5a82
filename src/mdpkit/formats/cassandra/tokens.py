"""A Cassandra file as a stream of tokens, cut into statements."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Integers
from mdpkit.foundations.errors import ModelError, suggest

PREAMBLE = ("discount", "values", "states", "actions", "observations")
STARTS = ("start", "start include", "start exclude")
_KEYWORDS = {word.lower(): word for word in (*PREAMBLE, *STARTS, "T", "O", "R")}


class Statement(NamedTuple):
    keyword: str
    begin: int  # the token after the keyword's colon
    end: int


class Tokens:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        text = re.sub(r"#.*", "", text).replace(":", " : ").replace("*", " * ")
        # The grammar lets a sign stand apart from its number. Line breaks are kept, for the sake of messages.
        self._text = re.sub(r"([+-])(?<!\S[+-])(\s+)(?=[\d.])", r"\2\1", text)
        self.words = self._text.split()

    @cached_property
    def _line_ends(self) -> Integers:
        return np.cumsum([len(line.split()) for line in self._text.split("\n")])

    def place(self, token: int) -> str:
        token = min(token, len(self.words) - 1)
        return f"{self.path}, line {np.searchsorted(self._line_ends, token, side='right') + 1}"

    def refusal(self, token: int, cause: str) -> ModelError:
        return ModelError(f"{self.place(token)}: {cause}")

    def statements(self) -> list[Statement]:
        """A statement opens with a word that has a colon after it and none before, so no name is reserved."""
        words = self.words
        colon = np.pad(np.fromiter(map(":".__eq__, words), bool, len(words)), 1)
        openings = np.flatnonzero(colon[2:] & ~colon[:-2]).tolist()
        firsts = [
            at - (at > 0 and words[at].lower() in ("include", "exclude") and words[at - 1].lower() == "start")
            for at in openings
        ]
        if firsts[:1] != [0]:
            found = f"not {words[0][:40]!r}" if words else "but the file is empty"
            raise self.refusal(0, f"expected a keyword and a colon, such as 'discount:', {found}.")
        statements = []
        for first, at, end in zip(firsts, openings, [*firsts[1:], len(words)], strict=True):
            word = words[at] if first == at else f"start {words[at]}"
            if word.lower() not in _KEYWORDS:
                advice = suggest(word, _KEYWORDS.values())
                raise self.refusal(at, f"{word[:40]!r} is no keyword, or a colon is missing before it. {advice}")
            statements.append(Statement(_KEYWORDS[word.lower()], at + 2, end))
        return statements

    def number(self, token: int) -> float:
        try:
            return float(self.words[token])
        except ValueError:
            word = self.words[token][:40]
            mend = " Use a point for decimals, and spaces between numbers." if "," in word else ""
            raise self.refusal(token, f"expected a number, not {word!r}.{mend}") from None

    def numbers(self, begin: int, end: int, count: int, what: str) -> Floats:
        """Exactly `count` numbers."""
        try:
            numbers = np.fromiter(map(float, self.words[begin:end]), float, end - begin)
        except ValueError:
            numbers = np.array([self.number(token) for token in range(begin, end)])
        if len(numbers) != count:
            mend = " Is the file cut short?" if end == len(self.words) and len(numbers) < count else ""
            raise self.refusal(
                min(end - 1, begin + count),
                f"{what} needs {count:,} number{'s' * (count != 1)}, but has {len(numbers):,}.{mend}",
            )
        return numbers
