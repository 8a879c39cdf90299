"""Text that is safe for a terminal."""

import re
import sys
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Stored text may hold escape sequences, which a terminal would obey. They are shown instead."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def show(lines: Iterable[str], aside: bool = False) -> None:
    """What is `aside` goes to stderr."""
    for line in lines:
        print(printable(line), file=sys.stderr if aside else sys.stdout)
