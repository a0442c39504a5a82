"""Five published experiments, written as uses of the public interface. Each module has a `study` that gives a page."""

from __future__ import annotations

import dataclasses
import inspect
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdpkit.foundations.checks import check_count
from mdpkit.foundations.errors import ModelError, suggest

if TYPE_CHECKING:
    from mdpkit.pages import Page

NAMES = ("hallway", "maze", "oracles", "pursuit", "corner")


def study(name: str, **options: Any) -> Page:
    """Run a published experiment again. Print the page that it gives, or pass it to `report`.

    Those that draw random numbers take `seeds=`, a count, and those that run on a map take `maze=`, a file.

    >>> study("hallway").to_dict()["tables"][0]["rows"][2]["column 1"]
    -2.4375
    """
    if name not in NAMES:
        raise ModelError(f"there is no study {name!r}. {suggest(name, NAMES)}")
    run = import_module(f"{__name__}.{name}").study
    known = inspect.signature(run).parameters
    given = {key: value for key, value in options.items() if value is not None}
    for key in given:
        if key not in known:
            taken = f"It takes {', '.join(f'{other}=' for other in known)}." if known else "It has no options."
            raise ModelError(f"the {name} study does not take {key}=. {taken}")
    check_count(given.get("seeds"), "seeds", 1, optional=True)
    page: Page = run(**given)
    typed = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    return dataclasses.replace(page, settings={"study": name, **typed, **page.settings})
