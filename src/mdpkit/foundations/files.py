"""Reading files within a size limit, and writing them so that a failure loses nothing."""

from __future__ import annotations

import gzip
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mdpkit.foundations.errors import ModelError

MOST_UNPACKED_BYTES = 1 << 30


def suffix(path: Path) -> str:
    """The suffix that names the format: lower case, and not counting `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name ends in `.gz`."""
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            if file.seek(MOST_UNPACKED_BYTES + 1) > MOST_UNPACKED_BYTES:
                raise ModelError(f"{path} unpacks to more than 1 GiB, which is the limit. Unpack it first.")
            file.seek(0)
            return file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ModelError(f"{path} is not a whole gzip file ({error}). Copy or pack it again.") from None


def read_text(path: Path) -> str:
    return read_bytes(path).decode("utf-8-sig")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole. It is packed if the name ends in `.gz`."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise ModelError(f"cannot write {path}: there is no folder {path.parent}. Make it first.")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    yield packed  # type: ignore[misc]
            else:
                yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
