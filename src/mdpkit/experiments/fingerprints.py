"""A hash of all that a run's figures depend on, which is the same in every process.

A pickle would not do: its bytes change with caches, with the order of sets and with the lines that a function is on.
"""

from __future__ import annotations

import copyreg
import hashlib
import io
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from mdpkit.foundations.compiling import kernel
from mdpkit.foundations.errors import ModelError

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))
_WITHOUT_SETTINGS = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
# Any other wrapper, such as a bound method or a partial, may hold settings of its own.
_PLAIN_WRAPPERS: Any = (staticmethod, classmethod, kernel, type(cache(abs)))
_GYMNASIUMS_CACHE = "_cached_spec"
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def fingerprint(thing: Any) -> str:
    """Installed code counts by its name and version, and the user's own by what it says and what it refers to."""
    return hashlib.sha256(_Walk().digest(thing)).hexdigest()[:32]


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}  # it keeps each thing alive, so that no id is used twice

    def digest(self, thing: Any) -> bytes:
        if type(thing) in _ATOMS:
            return ascii(thing).encode()
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, b"cycle"
            total = hashlib.sha256(type(thing).__qualname__.encode())
            if type(thing) is np.ndarray and not thing.dtype.hasobject:
                total.update(f"{thing.dtype}{thing.shape}".encode())
                total.update(thing.ravel().view(np.uint8).data)
            else:
                digests = map(self.digest, _parts(thing))
                for part in sorted(digests) if type(thing) in (set, frozenset) else digests:
                    total.update(b"%d:%b" % (len(part), part))
            self._seen[id(thing)] = thing, total.digest()
        return self._seen[id(thing)][1]


def _parts(thing: Any) -> Any:
    if type(thing) in (tuple, list, set, frozenset):
        return thing
    if type(thing) in (dict, MappingProxyType):
        return thing.items()
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
    if isinstance(thing, FunctionType):
        return _function(thing)
    if isinstance(thing, ModuleType):
        return thing.__name__, _release(thing.__name__)
    if isinstance(thing, type):
        if (release := _release(thing.__module__)) is not None:
            return thing.__module__, thing.__qualname__, release
        members = {name: part for name, part in vars(thing).items() if _is_member(name, part)}
        return thing.__qualname__, thing.__bases__, members
    if isinstance(thing, property | cached_property):
        return [thing.fget if isinstance(thing, property) else thing.func]
    if isinstance(thing, _PLAIN_WRAPPERS) or type(thing).__module__ == "numba.core.registry":
        return [thing.__wrapped__]
    return () if isinstance(thing, _WITHOUT_SETTINGS) else _reduced(thing)


def _is_member(name: str, part: Any) -> bool:
    """Leaves out what Python keeps on a class for itself."""
    own = not name.startswith(("__", "_abc_", "_is_")) and not type(part).__name__.endswith(("descriptor", "getter"))
    return own or isinstance(part, FunctionType)


def _release(module: str | None) -> str | None:
    """The version of the installed package that a module is in, or None for the user's own."""
    name = (module or "").partition(".")[0]
    package = sys.modules.get(name)
    installed = (getattr(package, "__file__", None) or "").startswith(_LIBRARIES) and name != "__main__"
    if installed or name in sys.stdlib_module_names or name == __name__.partition(".")[0]:
        return str(getattr(package, "__version__", ""))
    return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_set(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _function(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    used = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
    if (release := _release(function.__globals__.get("__name__"))) is not None:
        yield from (function.__module__, function.__qualname__, release, used)
        return
    names, spaces = list(dict.fromkeys(_names(function.__code__))), [function.__globals__]
    used += [spaces[0][name] for name in names if name in spaces[0]]
    for thing in used:  # what it reads from the user's other modules, as in `settings.SLIP`, joins the list
        if isinstance(thing, ModuleType) and _release(thing.__name__) is None:
            space = vars(thing)
            if not any(space is other for other in spaces):
                spaces.append(space)
                used += [space[name] for name in names if name in space]
    yield used


def _reduced(thing: Any) -> Iterator[Any]:
    """What pickling would keep, less the caches."""
    try:
        reducer = copyreg.dispatch_table.get(type(thing))
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    except Exception as error:  # it is the object's own code
        raise ModelError(
            f"out= must tell these settings from others, and cannot look inside a {type(thing).__name__} ({error}). "
            "Keep it out of the world, the contenders and the score, or leave out out=."
        ) from error
    yield type(thing)
    for part in [reduced] if isinstance(reduced, str) else reduced:
        if type(part) is dict:
            caches = [key for key in part if isinstance(getattr(type(thing), str(key), None), cached_property)]
            part = {key: value for key, value in part.items() if key not in (*caches, _GYMNASIUMS_CACHE)}
        yield list(part) if isinstance(part, Iterator) else part
