"""A store: a file, or a schema in PostgreSQL, that holds any number of spaces."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from memknack.memory import schema
from memknack.memory.database import Database, Row
from memknack.memory.errors import Refused, StoreError
from memknack.memory.limits import MAX_PATH, check_name
from memknack.memory.location import Locatable, Location, Url, locate
from memknack.memory.log import Log
from memknack.memory.space import Space
from memknack.memory.sqlite import Sqlite
from memknack.memory.types import Policy
from memknack.memory.verify import verify

if TYPE_CHECKING:
    from memknack.memory.embeddings import Embedder


def _open(location: Location, durable: bool) -> Database:
    if isinstance(location, Url):
        from memknack.memory.postgres import Postgres

        return Postgres(location, durable)
    return Sqlite(location, durable)


def store_exists(location: Location) -> bool:
    """Opening a store makes it. This does not."""
    if isinstance(location, Url):
        from memknack.memory.postgres import holds_store

        return holds_store(location)
    return location.is_file() and location.stat().st_size > 0


class Store:
    """Safe to share between threads, and to open from several processes.

    An acknowledged write survives the death of the process. With `durable` it also survives a power cut.
    """

    def __init__(
        self,
        path: Locatable,
        durable: bool = True,
        *,
        redact: bool = True,
        embedder: "Embedder | None" = None,
    ) -> None:
        self.redact = redact
        self.embedder = embedder
        self._database = _open(locate(path), durable)
        self._log = Log(self._database)
        try:
            self.require_tables("memory", schema.FORMAT, schema.TABLES)
            self._database.finish_scrub()
        except BaseException:
            self._database.close()
            raise

    @property
    def path(self) -> Location:
        """What opens this store again. As text, a URL has no password."""
        return self._database.path

    def space(self, name: str, policy: Policy | None = None) -> Space:
        """A handle on a space, which comes into being with its first event. The policy binds this handle."""
        if not isinstance(name, str):
            raise Refused(f"A space's name is a string, not {type(name).__name__}.")
        if not isinstance(policy, Policy | None):
            raise Refused(f"A policy is a memknack.Policy, not {type(policy).__name__}.")
        return Space(self, self._log, check_name("".join(name), "The space's name", MAX_PATH), policy)

    def spaces(self) -> list[str]:
        """The names of the spaces in which a file was ever made."""
        return [name for (name,) in self.execute("SELECT name FROM spaces WHERE last_file > 0 ORDER BY name")]

    def verify(self) -> None:
        """Raises `Tampered` unless every space's log is unbroken and its state equals a replay of that log."""
        verify(self._database)

    def transaction(self) -> AbstractContextManager[None]:
        """All that this thread does to the store within it is committed together, or not at all.

        Transactions nest. Other writers wait meanwhile, so keep it short, and never `await` within one.
        """
        return self._database.transaction()

    def unsynced_transaction(self) -> AbstractContextManager[None]:
        """As `transaction`, without the wait for the disk. It outlives the process, but perhaps not a power cut."""
        return self._database.unsynced_transaction()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._database.execute(sql, parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            self._database.executemany(sql, rows)

    def stop_waiting(self) -> None:
        """From now on, a write that finds another under way raises `Locked`."""
        self._database.stop_waiting()

    def has_tables(self, component: str, version: int) -> bool:
        """Whether a component's tables were ever made. It refuses those of another version, and writes nothing."""
        if not (found := self.execute("SELECT version FROM formats WHERE component = ?", (component,))):
            return False
        if (stored := found[0][0]) != version:
            advice = " It was written by a newer memknack; upgrade to open it." * (stored > version)
            raise StoreError(
                f"{self.path} keeps its {component} in format {stored}; this memknack reads {version}.{advice}"
            )
        return True

    def require_tables(self, component: str, version: int, statements: Iterable[str]) -> None:
        """Runs the statements that create a component's tables, once."""
        if not self.has_tables(component, version):
            with self.transaction():
                if not self.has_tables(component, version):  # else another connection was first
                    for statement in statements:
                        self._database.define(statement)
                    self.execute("INSERT INTO formats VALUES (?, ?)", (component, version))

    def close(self) -> None:
        """Writes the events still waiting. The last connection to close leaves a single file."""
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
