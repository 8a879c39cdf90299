"""What the writer and the dreamer have been through."""

from memknack.episodes.reader import IS_WORK
from memknack.episodes.schema import has_tables
from memknack.memory import Space, Store

COMPONENT, FORMAT = "bank", 1  # the version covers a lesson's text too
# An imported session may grow, so `steps` says how much of it has been read.
_TABLE = """CREATE TABLE bank_episodes (
    episode TEXT PRIMARY KEY, space TEXT NOT NULL, steps INTEGER NOT NULL, dreamed INTEGER NOT NULL) WITHOUT ROWID"""


def require_tables(store: Store) -> None:
    store.require_tables(COMPONENT, FORMAT, [_TABLE])


class Ledger:
    """Which of a space's episodes the writer has read, and which of those no dream has followed."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._execute = space.store.execute
        require_tables(space.store)

    def unwritten(self) -> list[str]:
        """The episodes that have ended, oldest first."""
        if not has_tables(self._space.store):
            return []
        sql = f"""SELECT id FROM episodes LEFT JOIN bank_episodes read ON read.episode = id
                  WHERE episodes.space = ? AND status != 'running' AND {IS_WORK}
                  AND coalesce(steps, 0) <= (SELECT max(number) FROM episode_steps WHERE episode = episodes.number)
                  ORDER BY number"""
        return [episode for (episode,) in self._execute(sql, (self._space.name,))]

    def steps_read(self, episode: str) -> int:
        rows = self._execute("SELECT steps FROM bank_episodes WHERE episode = ?", (episode,))
        return int(rows[0][0]) if rows else 0

    def note_read(self, episode: str, steps: int) -> None:
        self._execute(
            "INSERT INTO bank_episodes VALUES (?, ?, ?, 0)"
            " ON CONFLICT (episode) DO UPDATE SET space = excluded.space, steps = excluded.steps, dreamed = 0",
            (episode, self._space.name, steps),
        )

    def start_over(self) -> None:
        self._execute("DELETE FROM bank_episodes WHERE space = ?", (self._space.name,))

    def claim_dream(self, every: int = 0) -> bool:
        """Whether so many episodes were written since the last dream. If so, the count starts again."""
        where, name = "WHERE space = ? AND dreamed = 0", (self._space.name,)
        with self._space.store.transaction():
            if due := bool(self._execute(f"SELECT count(*) FROM bank_episodes {where}", name)[0][0] >= every):
                self._execute(f"UPDATE bank_episodes SET dreamed = 1 {where}", name)
        return due
