"""Any table file, as people save it, as a frame with known roles and line numbers. Models and logs both use it."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mdpkit.formats.delimited import SAMPLE_ROWS, Body, find_header
from mdpkit.formats.numerals import read_numbers
from mdpkit.formats.spelling import read_names
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.files import read_text, suffix
from mdpkit.model.columns import Table, objects
from mdpkit.model.headers import Wanted

_NAMES = (("state", "next_state"), ("action",), ("episode",))  # the columns of a group are typed together
_NUMBERS = ("probability", "reward", "cost", "duration")


def read_table(
    path: Path,
    wanted: Wanted,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    spelled: bool = False,
) -> Table:
    """Read CSV, TSV, Parquet or xlsx. With `spelled`, names that are not plain integers stay as they were written.

    Names keep their spelling, numbers are exact, empty rows are gone and empty cells are missing values. Columns with
    no role are numbers if they can be, and else text.
    """
    if decimal not in (None, ".", ","):
        raise ModelError(f"decimal= must be '.' or ',', not {decimal!r}.")
    if sheet is not None and suffix(path) != ".xlsx":
        raise ModelError(f"{path} is not a workbook, so it has no sheets. Leave out sheet=.")
    if suffix(path) == ".parquet":
        from mdpkit.formats.parquet import read_parquet

        table = read_parquet(path, wanted)
        return table if spelled else _with_names(table)
    if suffix(path) == ".xlsx":
        from mdpkit.formats.workbook import sheet_text

        body = _body(*sheet_text(path, wanted, sheet), "row", wanted)
    else:
        body = _body(read_text(path, encoding), str(path), "line", wanted)
    position = wanted.find(body.header.cells, f"{body.name}, {body.unit} {body.header.line}")
    groups = [group for roles in _NAMES if (group := [position[role] for role in roles if role in position])]
    numbers = [position[role] for role in _NUMBERS if role in position]
    cells = _without_asides(_cells(body, groups, numbers, decimal), body, position)
    if not len(cells):
        raise ModelError(f"{body.name} has a header but no rows. Is the file cut short?")
    rows = cells.index

    def place(row: int) -> str:
        return body.place(int(rows[row]))

    for at in range(len(body.header.cells), body.width):
        for row in np.flatnonzero(cells[at] != "")[:1]:
            raise body.too_long(place(row))
    headers = _distinct(body.header.cells)
    columns = {header: cells[at].to_numpy() for at, header in enumerate(headers)}
    header = {role: headers[at] for role, at in position.items()}
    as_text = {role for roles in _NAMES for role in roles if role in header and columns[header[role]].dtype == object}
    names = {header[role] for role in as_text}
    others = {key: _factors(column) for key, column in columns.items() if key not in names and column.dtype == object}
    columns |= read_numbers(others, [headers[at] for at in numbers], place, decimal, body.header.separator)
    series = {key: pd.Series(column, dtype=column.dtype, copy=False) for key, column in columns.items()}
    table = Table(pd.DataFrame(series, copy=False), header, place, frozenset(as_text))
    return _with_names(table, keep_spelling=spelled)


def _body(text: str, name: str, unit: str, wanted: Wanted) -> Body:
    header = find_header(text, wanted)
    if header is None:
        raise ModelError(f"{name} has no header. Its first line should name the columns: {', '.join(wanted.required)}.")
    if "\0" in "".join(header.cells):
        raise ModelError(f"{name} is not text in UTF-8 or Windows-1252. Save it as CSV in UTF-8, or give encoding=.")
    wanted.find(header.cells, f"{name}, {unit} {header.line}")
    return Body(text, header, name, unit)


def _distinct(headers: list[str]) -> list[str]:
    seen: dict[str, None] = {}
    for at, header in enumerate(headers):
        while not header or header in seen:
            header = f"{header or 'column'} {at + 1}"
        seen[header] = None
    return list(seen)


def _cells(body: Body, groups: list[list[int]], numbers: list[int], decimal: str | None) -> pd.DataFrame:
    """Plain integers and numbers are left to pandas, which is quick. Every other column comes as strings."""
    as_text = {at for group in groups for at in group} if body.has_padded_integers() else set()
    if decimal == "," or (body.header.separator == ";" and not re.search(rb"\b0\.\d", body.data)):
        as_text.update(numbers)  # 1.200 may be a thousand and two hundred

    def needs_text(cells: pd.DataFrame) -> set[int]:
        kinds = [dtype.kind for dtype in cells.dtypes]
        found = {at for at, kind in enumerate(kinds) if kind not in "ifb"}
        for group, plain in [*((group, "i") for group in groups), (numbers, "if")]:
            if any(kinds[at] not in plain for at in group):
                found.update(group)
        return found

    as_text |= needs_text(body.columns(as_text, SAMPLE_ROWS))
    cells = body.columns(as_text)
    return cells if (found := needs_text(cells)) <= as_text else body.columns(as_text | found)


def _without_asides(cells: pd.DataFrame, body: Body, position: dict[str, int]) -> pd.DataFrame:
    """Drop rows with nothing in the columns that have roles, comments, a total, and repeats of the header."""
    used = list(position.values())
    if any(cells[at].dtype != object for at in used):
        return cells

    def rows_with(texts: dict[int, str]) -> NDArray[np.intp]:
        rows = np.arange(len(cells))
        for at, text in texts.items():
            codes, distinct = pd.factorize(cells[at].to_numpy()[rows])
            rows = rows[np.array([cell.strip().lstrip("\ufeff") == text for cell in distinct], bool)[codes]]
        return rows

    def opening(pattern: str, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return rows[[re.match(pattern, str(cell), re.IGNORECASE) is not None for cell in cells[0].to_numpy()[rows]]]

    used.sort(key=lambda at: at != position.get("action"))  # it has the fewest distinct cells
    names = [at for at in used if at and at in map(position.get, ("state", "action", "next_state"))]
    dropped = [
        rows_with(dict.fromkeys(used, "")),
        rows_with({at: body.header.cells[at] for at in used}),
        opening("#|```", rows_with({at: "" for at in used if at})),
        opening(r"(grand )?(totals?|sum):?$", rows_with(dict.fromkeys(names, ""))),
    ]
    return cells.drop(np.concatenate(dropped)) if any(map(len, dropped)) else cells


def _factors(column: Any) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's position among the distinct texts, without outer spaces and with accents in one form."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return codes, [unicodedata.normalize("NFC", text.strip()) if isinstance(text, str) else "" for text in distinct]


def _with_names(table: Table, keep_spelling: bool = False) -> Table:
    """Turn the columns of text into the names that they spell."""
    frame = table.frame.copy(deep=False)
    for group in _NAMES:
        if not (roles := [role for role in group if role in table.spelled]):
            continue
        codes, texts = _factors(np.concatenate([table[role].to_numpy(object) for role in roles]))
        filled = [text for text in texts if text]
        names = filled if keep_spelling else read_names(filled)
        parts: Sequence[Any]
        if len(filled) == len(texts) and all(type(name) is int and abs(name) < 2**63 for name in names):
            parts = np.split(np.array(names, np.int64)[codes], len(roles))
        else:
            seen: dict[Any, int] = {}
            position = np.full(len(texts), -1)
            position[[bool(text) for text in texts]] = [seen.setdefault(name, len(seen)) for name in names]
            kind = pd.CategoricalDtype(pd.Index(objects(list(seen)), dtype=object, tupleize_cols=False))
            parts = [pd.Categorical.from_codes(part, dtype=kind) for part in np.split(position[codes], len(roles))]
        for role, part in zip(roles, parts, strict=True):
            frame[table.header[role]] = part
    return dataclasses.replace(table, frame=frame, spelled=table.spelled if keep_spelling else frozenset())
