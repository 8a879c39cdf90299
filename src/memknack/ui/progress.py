"""Progress on stderr: a bar in a terminal, and an occasional line in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from memknack.ui.terminal import printable

_SECONDS_BETWEEN_LINES = 15.0


class TerminalProgress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._last_line = time.monotonic()
        self._bar: Progress | None = None

    def show(self, label: str, done: int, total: int, steps_under_way: int = 0) -> None:
        """A total of 0 means that it is not known."""
        count = f"{done}/{total}" if total else ""
        count += f", steps under way: {steps_under_way:,}" if steps_under_way else ""
        if self._console.is_interactive:
            bar = self._bar or self._start_bar()
            bar.update(bar.task_ids[0], description=printable(label), completed=done, total=total or 1, count=count)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self.say(f"{label}: {count}" if count else label)

    def say(self, message: str) -> None:
        self._console.print(printable(message))
        self._last_line = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start_bar(self) -> Progress:
        label, count = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[count]}"))
        columns = (SpinnerColumn(finished_text=" "), label, BarColumn(24), count, TimeElapsedColumn())
        self._bar = Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
        self._bar.add_task("", count="")
        self._bar.start()
        return self._bar
