"""What thief tests have measured of a space's lessons. It holds figures, and none of a lesson's text."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from memknack.memory import Space

FORMAT = 1
_STATEMENTS = (
    """CREATE TABLE utilities (
        space TEXT NOT NULL, entry INTEGER NOT NULL, task TEXT NOT NULL, time REAL NOT NULL, verdict TEXT NOT NULL,
        points REAL NOT NULL, low REAL, high REAL, cases INTEGER NOT NULL, repeats INTEGER,
        PRIMARY KEY (space, entry, task)) WITHOUT ROWID""",
)


@dataclass(frozen=True, slots=True)
class Utility:
    entry: int
    task: str
    time: float
    verdict: str
    points: float  # that the lesson's theft cost
    low: float | None
    high: float | None
    cases: int
    repeats: int | None  # the entry that does the same job


def keep_utilities(space: Space, utilities: Iterable[Utility]) -> None:
    """Each takes the place of an earlier measurement on the same task."""
    store, rows = space.store, [(space.name, *astuple(each)) for each in utilities]
    store.require_tables("utility", FORMAT, _STATEMENTS)
    with store.transaction():
        store.executemany("DELETE FROM utilities WHERE space = ? AND entry = ? AND task = ?", [row[:3] for row in rows])
        store.executemany("INSERT INTO utilities VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def utilities_of(space: Space, entries: Iterable[int]) -> list[Utility]:
    """The latest first."""
    store, ids = space.store, list(entries)
    if not (ids and store.has_tables("utility", FORMAT)):
        return []
    sql = f"SELECT * FROM utilities WHERE space = ? AND entry IN ({', '.join('?' * len(ids))}) ORDER BY time DESC"
    return [Utility(*row[1:]) for row in store.execute(sql, (space.name, *ids))]
