"""The hook by which notebooks show models and results."""

from __future__ import annotations


class Shown:
    """In a notebook, an instance appears as the opening of its report."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        from mdpkit.api.showing import notebook_html

        return notebook_html(self)
