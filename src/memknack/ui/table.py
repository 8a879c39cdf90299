"""A table as lines of plain text."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

_WIDEST_TITLE = 60


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """A long title wraps. No cell is cut to the terminal's width, since a shortened figure would be another figure."""
    cells = [list(headings)]
    for title, *figures in rows:
        first, *rest = textwrap.wrap(title, _WIDEST_TITLE, subsequent_indent="  ") or [""]
        cells += [[first, *figures], *([line, *[""] * len(figures)] for line in rest)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        yield "   ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()
    yield ""
