"""Any table file, as people save it, as a frame with known roles and line numbers. Models and logs both use it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mdpkit.formats.delimited import SAMPLE_ROWS, Body, find_header
from mdpkit.formats.numerals import decimal_marks, read_number
from mdpkit.formats.spelling import read_names
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.files import read_text, suffix
from mdpkit.model.columns import Table, objects
from mdpkit.model.headers import Wanted

_NAMES = (("state", "next_state"), ("action",), ("episode",))  # the columns of a group are typed together
_NUMBERS = ("probability", "reward", "cost", "duration")
_MISSING = frozenset(["", "NA", "N/A", "#N/A", "NULL", "null", "None"])  # among numbers only: these are fine names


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

        return read_parquet(path, wanted, spelled)
    if suffix(path) == ".xlsx":
        from mdpkit.formats.workbook import sheet_text

        body = _body(*sheet_text(path, wanted, sheet), "row", wanted)
    else:
        body = _body(read_text(path, encoding), str(path), "line", wanted)
    position = wanted.find(body.header.cells, f"{body.name}, {body.unit} {body.header.line}")
    groups = [group for roles in _NAMES if (group := [position[role] for role in roles if role in position])]
    numbers = [position[role] for role in _NUMBERS if role in position]
    cells = _without_empty_rows(_cells(body, groups, numbers, decimal), body, list(position.values()))
    if not len(cells):
        raise ModelError(f"{body.name} has a header but no rows. Is the file cut short?")
    rows = cells.index

    def place(row: int) -> str:
        return body.place(int(rows[row]))

    for at in range(len(body.header.cells), body.width):
        for row in np.flatnonzero(cells.pop(at) != "")[:1]:
            raise body.too_long(place(row))
    headers = _distinct(body.header.cells)
    columns = _typed(cells, headers, groups, numbers, place, decimal, body.header.separator, spelled)
    frame = pd.DataFrame(dict(zip(headers, columns, strict=True)), copy=False)
    return Table(frame, {role: headers[at] for role, at in position.items()}, place)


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


def _without_empty_rows(cells: pd.DataFrame, body: Body, used: list[int]) -> pd.DataFrame:
    """Drop rows with nothing in the columns `used`, comments, and repeats of the header, as in files joined up."""
    if any(cells[at].dtype != object for at in used):
        return cells

    def rows_with(texts: Callable[[int], Collection[str]], columns: list[int]) -> NDArray[np.intp]:
        rows = np.arange(len(cells))
        for at in reversed(columns):
            codes, distinct = pd.factorize(cells[at].to_numpy()[rows])
            allowed = texts(at)
            rows = rows[np.array([text.strip().lstrip("\ufeff") in allowed for text in distinct], bool)[codes]]
        return rows

    dropped = [rows_with(lambda at: ("",), used), rows_with(lambda at: (body.header.cells[at],), used)]
    if b"#" in body.data and len(used) > 2:
        unfinished = rows_with(lambda at: ("",), [max(used)])
        dropped.append(unfinished[[str(cell).startswith("#") for cell in cells[0].to_numpy()[unfinished]]])
    return cells.drop(np.concatenate(dropped)) if any(map(len, dropped)) else cells


def _typed(
    cells: pd.DataFrame,
    headers: list[str],
    groups: list[list[int]],
    numbers: list[int],
    place: Callable[[int], str],
    decimal: str | None,
    separator: str,
    spelled: bool,
) -> list[Any]:
    columns: list[Any] = [cells[at].to_numpy() for at in range(len(headers))]
    for group in groups:
        if columns[group[0]].dtype == object:
            for at, column in zip(group, named([columns[at] for at in group], spelled), strict=True):
                columns[at] = column
    names = {at for group in groups for at in group}
    texts = {at: _factors(column) for at, column in enumerate(columns) if at not in names and column.dtype == object}
    marks = {at: {decimal} if decimal else decimal_marks(distinct) for at, (_, distinct) in texts.items()}
    shared = set().union(*(marks[at] for at in numbers if at in marks))
    for at, (codes, distinct) in texts.items():
        known = marks[at] or shared
        values = []
        for code, text in enumerate(distinct):
            readings = _readings(text, known, separator)
            if len(readings) != 1:
                if at in numbers:
                    raise ModelError(
                        f"{place(int((codes == code).argmax()))}: the cell under {headers[at]!r} is {text!r:.60}"
                        + (_AMBIGUOUS.format(*sorted(readings)) if readings else ". Give a number.")
                    )
                columns[at] = objects([text or None for text in distinct])[codes]
                break
            values.append(readings[0])
        else:
            columns[at] = np.array(values)[codes]
            if at not in numbers and all(re.fullmatch(r"-?\d{1,18}", text) for text in distinct):
                columns[at] = np.array(list(map(int, distinct)))[codes]
    return columns


_AMBIGUOUS = ", which could be {:g} or {:g}. Say which mark is the decimal one: decimal='.' or decimal=','."


def _readings(text: str, marks: set[str], separator: str) -> list[float]:
    """The numbers that `text` could be, given the decimal marks that other cells prove."""
    if text in _MISSING:
        return [np.nan]
    if not marks and separator != ";" and "," not in text:
        marks = {"."}
    found = [value for mark in marks or ".," if (value := read_number(text, mark)) is not None]
    return found if len(found) == 2 and abs(found[0] - found[1]) > 0 else found[:1]


def _factors(column: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    codes, distinct = pd.factorize(column)
    return codes, [text.strip() for text in distinct]


def named(columns: list[NDArray[Any]], spelled: bool) -> list[Any]:
    """Columns of text as columns of the names that they spell, all typed alike."""
    codes, texts = _factors(np.concatenate(columns))
    filled = [text for text in texts if text]
    names = filled if spelled else read_names(filled)
    if len(filled) == len(texts) and all(type(name) is int and abs(name) < 2**63 for name in names):
        return np.split(np.array(names, np.int64)[codes], len(columns))
    seen: dict[Any, int] = {}
    position = np.full(len(texts), -1)
    position[[bool(text) for text in texts]] = [seen.setdefault(name, len(seen)) for name in names]
    kind = pd.CategoricalDtype(pd.Index(objects(list(seen)), dtype=object, tupleize_cols=False))
    return [pd.Categorical.from_codes(part, dtype=kind) for part in np.split(position[codes], len(columns))]
