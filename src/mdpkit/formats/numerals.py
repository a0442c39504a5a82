"""Numbers as spreadsheets show them: decimal commas, grouped digits, per cents, currencies and fractions."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PLAIN = str.maketrans("\u2212\u2013", "--", "$\u20ac\u00a3\u00a5\u20b9")
_OTHER = {".": ",", ",": "."}
_SPACED = re.compile("(?<=\\d)[ \u00a0\u202f\u2009'\u2019](?=\\d{3}(?!\\d))")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{_OTHER[mark]}\d*)?") for mark in _OTHER}
_FRACTION = re.compile(r"([+-]?\d{1,18}) ?/ ?([1-9]\d{0,17})")


def read_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark, correctly rounded, or None."""
    group = _OTHER[decimal]
    if "_" in text:
        return None
    if group not in text:
        try:
            return float(text.replace(decimal, "."))
        except ValueError:
            pass
    text = _SPACED.sub("", text.translate(_PLAIN).replace("\u221e", "inf")).strip()
    if fraction := _FRACTION.fullmatch(text):
        return int(fraction[1]) / int(fraction[2])
    if text[:1] == "(" and text[-1] == ")":  # an accountant's minus
        text = "-" + text[1:-1].strip()
    text, scale = (text[:-1].strip(), "e-2") if text[-1:] == "%" else (text, "")
    text = re.sub(r"^([+-])\s+", r"\1", text)
    if group in text and not _GROUPED[group].fullmatch(text):
        return None
    try:
        return float(text.replace(group, "").replace(decimal, ".") + scale)
    except ValueError:
        return None


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some cell can only be read with. `1,234` proves neither."""
    proven: set[str] = set()
    for text in texts:
        for mark, other in _OTHER.items():
            doubtful = mark not in proven and (mark in text or other in text)
            if doubtful and read_number(text, other) is None and read_number(text, mark) is not None:
                proven.add(mark)
    return proven
