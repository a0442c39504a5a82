"""Models from a table with a row for each outcome."""


def from_table() -> None:
    raise NotImplementedError
