"""`load` and `save`: the suffix picks the format."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from mdpkit.foundations.errors import ModelError, suggest
from mdpkit.foundations.files import suffix

# Each module has `read(path, **options)` and, if it can be written, `write(thing, path, **options)`.
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".parquet", ".xlsx"], "table"),
    **dict.fromkeys([".txt", ".map", ".yaml", ".yml", ".png", ".pgm", ".bmp", ".jpg", ".jpeg"], "maps"),
    **dict.fromkeys([".pomdp", ".mdp"], "cassandra"),
    ".drn": "drn",
    ".npz": "archive",
}


def _module(path: Path) -> Any:
    if suffix(path) not in _FORMATS:
        raise ModelError(f"{path} has no suffix that names a known format. {suggest(suffix(path), _FORMATS)}")
    return import_module(f"mdpkit.formats.{_FORMATS[suffix(path)]}")


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Read a model, or whatever `save` put in an `.npz` file. Loading never runs code.

    It takes `discount=`, `minimize=`, `start=` and `terminal=`, and the options of each format in docs/formats.md.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*") if suffix(other) in _FORMATS]
        raise ModelError(f"there is no file {path}. {suggest(path.name, beside) if beside else 'Check the path.'}")
    return _module(path).read(path, **options)


def save(thing: Any, path: str | os.PathLike[str], **options: Any) -> None:
    """Write a model or a result. `.npz` keeps everything. The file is replaced only once the new one is whole."""
    path = Path(path).expanduser()
    module = _module(path)
    if not hasattr(module, "write"):
        raise ModelError(f"cannot write {path}: {suffix(path)} files are only read. Use .npz or .csv.")
    module.write(thing, path, **options)
