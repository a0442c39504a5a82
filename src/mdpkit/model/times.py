"""A column of times, as people write them, turned into numbers that sort."""

from __future__ import annotations

import re
import warnings
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from mdpkit.foundations.errors import ModelError
from mdpkit.model.columns import Table

if TYPE_CHECKING:
    import pandas as pd

_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_COUNTED = re.compile(r"([^\W\d]+[ _#]?)(\d{1,15})")  # as in "week 9"
_SPAN = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# What leaves the parser nothing to guess: the year first, a month by name with a year, or a time of day alone.
_CLEAR = re.compile(
    r"^(\w+,? )?\d{4}(?P<mark>[./-])\d\d?((?P=mark)\d|$)|^\d{4}-?Q\d$|^\d\d?-[a-z]{3}-\d\d\b|^[\d:]+ ?[ap]m$"
    r"|^(?=.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)).*\b\d{4}\b",
    re.IGNORECASE,
)


def readings(table: Table, time_format: str | None) -> dict[str, NDArray[Any]]:
    """Numbers in the order of the time column, for each way that all of it can be read, such as "day first"."""
    import pandas as pd

    table.require("time", mend="Fill it in, if only roughly: without the row, two steps would count as one.")
    column = table["time"]
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return {"": column.cat.codes.to_numpy()}
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.PeriodDtype):
        return {"": _numbers(column)}
    if column.dtype.kind in "iuf" and time_format is None:
        return {"": _numbers(column)}
    codes, distinct = column.factorize()
    cells: list[Any] = distinct.tolist()
    if all(isinstance(cell, timedelta) for cell in cells):
        cells = [cell.total_seconds() for cell in cells]
    found = _parsed(
        pd.Series([cell.isoformat() if isinstance(cell, date) else str(cell).strip() for cell in cells]), time_format
    )
    whole = {way: _numbers(times)[codes] for way, times in found.items() if times.notna().all()}
    if not whole:
        fault = int(max(found.values(), key=lambda times: int(times.count())).isna().argmax())
        mend = "Give numbers, or dates such as 2024-03-31, or spell their form: time_format='%d/%m/%Y'."
        if time_format is not None:
            mend = f"It does not fit time_format={time_format!r}."
        table.refuse("time", int((codes == fault).argmax()), f"is {cells[fault]!r:.60}. {mend}")
    return whole


def _numbers(times: pd.Series[Any]) -> NDArray[Any]:
    return times.to_numpy() if times.dtype.kind in "iuf" else times.astype("int64").to_numpy()


def _parsed(texts: pd.Series[str], time_format: str | None) -> dict[str, pd.Series[Any]]:
    """Each way to read the texts, with a missing value where it fails."""
    import pandas as pd

    if time_format is not None:
        try:
            return {"": _dates(texts, time_format)}
        except (TypeError, ValueError, re.error) as error:
            raise ModelError(f"time_format={time_format!r} is not a form such as '%d/%m/%Y' ({error}).") from None
    first = texts.iloc[0]
    if _NUMBER.fullmatch(first):
        return {"": pd.to_numeric(texts, errors="coerce")}
    if _SPAN.fullmatch(first):
        spans = [_SPAN.fullmatch(text) for text in texts]
        return {"": pd.Series([s and int(s[1]) * 3600 + int(s[2]) * 60 + float(s[3] or 0) for s in spans], dtype=float)}
    if (counted := _COUNTED.fullmatch(first)) and not _CLEAR.search(first):
        word, matches = counted[1].casefold(), map(_COUNTED.fullmatch, texts)
        return {"": pd.Series([int(m[2]) if m and m[1].casefold() == word else None for m in matches], dtype=float)}
    if (standard := _dates(texts, "ISO8601")).notna().all():
        return {"": standard}
    orders = {"day first": (4, 3, 1), "month first": (4, 1, 3), "year first": (1, 3, 4)}
    if not any(map(_SHORT_DATE.search, texts)):
        return {"": _clear_dates(texts)}
    return {way: _clear_dates(texts.map(lambda text: _year_first(text, *at))) for way, at in orders.items()}  # noqa: B023


def _year_first(text: str, year: int, month: int, day: int) -> str:
    if (match := _SHORT_DATE.search(text)) is None:
        return text
    if int(match[month]) > 12 or len(match[day]) > 2 or len(match[year]) == 1 or (year == 1 and match[2] == "."):
        return ""
    full = int(match[year])
    full += 0 if full > 99 else 2000 if full < 69 else 1900  # as strptime does
    return f"{text[: match.start()]}{full}-{match[month]:0>2}-{match[day]:0>2}{text[match.end() :]}"


def _clear_dates(texts: pd.Series[str]) -> pd.Series[Any]:
    if (standard := _dates(texts, "ISO8601")).notna().all():
        return standard
    return _dates(texts.where(texts.map(_CLEAR.search).notna()), "mixed")


def _dates(texts: pd.Series[str], form: str) -> pd.Series[Any]:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(texts, format=form, errors="coerce", utc=True)
