"""Maps."""


class Cell:
    pass


class Grid:
    pass
