"""The command line: one small file for each group of commands, with no logic of its own."""

import io
import sys
import warnings

from memknack.errors import MemknackError


def main() -> None:
    from memknack.cli.app import app
    from memknack.ui.terminal import printable

    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows, say, cannot take every character
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_: f"warning: {printable(str(message))}\n"
    try:
        app(prog_name="memknack")
    except (MemknackError, OSError) as error:
        from memknack.memory.location import without_passwords

        print(f"error: {printable(without_passwords(str(error)))}", file=sys.stderr)
        sys.exit(2)  # 1 is kept for an answer of "no", such as a candidate that the gate rejects
