"""Models out to arrays."""


def to_arrays() -> None:
    raise NotImplementedError
