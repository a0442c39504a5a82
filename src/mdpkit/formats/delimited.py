"""Delimited text: finding the header and the separator, and splitting the rest into columns with pandas."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mdpkit.foundations.errors import ModelError
from mdpkit.model.headers import Wanted

MOST_TITLE_LINES = 100
MOST_COLUMNS = 16_384
SAMPLE_ROWS = 200
_SEPARATORS = ",;\t| "
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Header:
    cells: list[str]
    separator: str
    line: int  # from 1
    end: int  # where in the text the rows begin
    complete: bool  # whether it has every role that is needed


def find_header(text: str, wanted: Wanted) -> Header | None:
    """The first line that has the wanted columns under some separator, or else the one that comes closest.

    Asking which separator gives the header is surer than counting characters, which decimal commas mislead.
    """
    best, most = None, (-1, 0)
    top = list(islice(_LINE.finditer(text, 0, 1 << 20), MOST_TITLE_LINES))
    for at, line in enumerate(top):
        for separator in _SEPARATORS if line[1].strip() else ():
            # A header cell may wrap onto further lines.
            reader = csv.reader((rest[0] for rest in top[at : at + 20]), delimiter=separator, skipinitialspace=True)
            try:
                cells = [cell.strip() for cell in next(reader)[: MOST_COLUMNS + 1]]
            except csv.Error:
                continue
            found = wanted.candidates(cells)
            complete = not wanted.missing(found)
            # Spaces and commas also part the words of a title, so with them most cells must be known headers.
            wordy = separator == " " and (len(found) < len(cells) - 2 or re.search("[,;\t|]", line[1]) is not None)
            last = at + reader.line_num
            header = Header(cells, separator, last, top[last - 1].end(), complete)
            score = (len(found) + 100 * complete, separator != " " and len(cells) > 1)
            if not wordy and score > most:
                best, most = header, score
        if best is not None and best.complete and not line[1].lstrip().startswith("#"):
            break
    return best


class Body:
    """The rows below a header. `name` and `unit` word a place, as in "stock.csv, line 14"."""

    def __init__(self, text: str, header: Header, name: str, unit: str) -> None:
        self.header, self.name, self.unit = header, name, unit
        self.data = text[header.end :].encode(errors="replace")
        if (at := self.data.find(b"\0")) >= 0:
            line = header.line + 1 + self.data.count(b"\n", 0, at)
            raise ModelError(f"{name}, {unit} {line}: there is a zero byte, so the file is damaged. Save it again.")
        self.width = max([len(header.cells), *(len(cells) for _, cells in islice(self._records(), SAMPLE_ROWS))])
        if self.width > MOST_COLUMNS or (self.width > 16 and self._sparse()):
            raise ModelError(
                f"{name} has {self.width:,} columns or more, which is past the limit of {MOST_COLUMNS:,} or far more "
                "than its rows fill. Delete those that are not needed."
            )

    def _sparse(self) -> bool:
        """pandas pads short rows, so a wide header over many of them would take far more memory than the file."""
        return self.width * (self.data.count(b"\n") + self.data.count(b"\r")) > 8 * len(self.data) + (1 << 24)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row that pandas gives."""
        latest = ""

        def lines() -> Iterator[str]:
            nonlocal latest
            for latest in io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline=""):  # noqa: UP028
                yield latest

        separator, line = self.header.separator, self.header.line + 1
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if latest.strip(" \r\n" if separator == "\t" else " \t\r\n") or len(cells) > 1:
                    yield line, cells
                line = self.header.line + reader.line_num + 1
        except csv.Error:
            raise self._open_quote(line) from None

    def _open_quote(self, line: int) -> ModelError:
        return ModelError(f"{self.name}, {self.unit} {line}: a quote is never closed. Is the file cut short?")

    def place(self, row: int) -> str:
        """Lines are counted only when a message needs one."""
        line, _ = next(islice(self._records(), row, None), (self.header.line, None))
        return f"{self.name}, {self.unit} {line}"

    def has_padded_integers(self) -> bool:
        """Whether some cell may be like `007`, `+7` or `-0`, whose spelling would be lost in an integer."""
        data = np.frombuffer(self.data, np.uint8)
        if re.match(rb"0\d|\+|-0", self.data):
            return True
        for begin in range(0, len(data), _BLOCK):
            block = data[begin : begin + _BLOCK + 3]
            before, first, second, third = block[:-3], block[1:-2], block[2:-1], block[3:]
            odd = (first == ord("0")) & (second - np.uint8(ord("0")) < 10)
            odd |= (first == ord("+")) | ((first == ord("-")) & (second == ord("0")) & (third != ord(".")))
            if (odd & ((before <= ord('"')) | (before == ord(self.header.separator)))).any():
                return True
        return re.search(rb"(?<![\w.+-])(0\d|\+|-0)", self.data[-8:]) is not None

    def columns(self, as_text: Collection[int], rows: int | None = None) -> pd.DataFrame:
        """The cells by position. The columns `as_text` are strings, and pandas finds the types of the others."""
        options: dict[str, Any] = {"sep": self.header.separator, "skipinitialspace": True, "na_filter": False}
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # from 3.1 the default is exact
            options["float_precision"] = "round_trip"
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame: pd.DataFrame = pd.read_csv(
                    io.BytesIO(self.data),
                    header=None,
                    names=range(self.width),
                    dtype=dict.fromkeys(as_text, object),
                    nrows=rows,
                    **options,
                )
        except pd.errors.ParserError:
            line = self.header.line
            for line, cells in self._records():
                if len(cells) > self.width:
                    raise self.too_long(f"{self.name}, {self.unit} {line}") from None
            raise self._open_quote(line) from None
        return frame

    def too_long(self, place: str) -> ModelError:
        return ModelError(
            f"{place}: the row has more cells than the {len(self.header.cells)} of the header. "
            f"Put quotes round any cell that holds {self.header.separator!r}."
        )
