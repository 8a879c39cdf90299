"""The tables of episodes. All free text is in `episode_texts`; the others hold references, which are lists of its ids.

A recorder numbers its pieces from 1. An erasure numbers those that it adds from -1, and 0 stands for the mark alone.
"""

from memknack.memory import Store

FORMAT = 1
_STATEMENTS = (
    # `erasures` counts the forgets in the space while the episode ran, so that its recorder can notice one.
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, space TEXT NOT NULL, task TEXT NOT NULL,
        started REAL NOT NULL, scaffold TEXT, models TEXT NOT NULL, details TEXT NOT NULL, rules TEXT NOT NULL,
        status TEXT NOT NULL, ended REAL, score REAL, error TEXT NOT NULL, erasures INTEGER NOT NULL,
        log_position INTEGER NOT NULL, adapters TEXT NOT NULL, operations TEXT NOT NULL)""",
    """CREATE TABLE episode_steps (
        episode INTEGER NOT NULL, number INTEGER NOT NULL, observation TEXT NOT NULL, action TEXT,
        time REAL NOT NULL, log_position INTEGER NOT NULL, invalid INTEGER NOT NULL, place TEXT,
        input_tokens INTEGER NOT NULL, memory_chars INTEGER NOT NULL, PRIMARY KEY (episode, number)) WITHOUT ROWID""",
    # Without `invalid` among its columns, SQLite would prefer to scan the episode.
    "CREATE INDEX invalid_steps ON episode_steps (episode, invalid, number) WHERE invalid = 1",
    """CREATE TABLE episode_decisions (
        episode INTEGER NOT NULL, step INTEGER NOT NULL, number INTEGER NOT NULL, role TEXT NOT NULL,
        turn INTEGER NOT NULL, model TEXT NOT NULL, input_tokens INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (episode, step, number)) WITHOUT ROWID""",
    """CREATE TABLE episode_texts (
        episode INTEGER NOT NULL, id INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (episode, id)) WITHOUT ROWID""",
    """CREATE TABLE episode_screens (
        episode INTEGER NOT NULL, step INTEGER NOT NULL, base INTEGER NOT NULL, screen BLOB NOT NULL,
        PRIMARY KEY (episode, step)) WITHOUT ROWID""",
    # An imported episode's turns. A step's are the agent's turn that is its action, and those since the one before.
    """CREATE TABLE episode_turns (
        episode INTEGER NOT NULL, step INTEGER NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (episode, step, number)) WITHOUT ROWID""",
    # Digests by which an import knows a transcript again: of all of it, of its session's id, and up to its last action.
    """CREATE TABLE episode_imports (
        episode INTEGER PRIMARY KEY, format TEXT NOT NULL, digest BLOB NOT NULL, session BLOB, settled BLOB NOT NULL,
        turns INTEGER NOT NULL)""",
    "CREATE INDEX imports_by_digest ON episode_imports (digest)",
    "CREATE INDEX imports_by_session ON episode_imports (session) WHERE session IS NOT NULL",
)


def require_tables(store: Store) -> None:
    store.require_tables("episodes", FORMAT, _STATEMENTS)


def has_tables(store: Store) -> bool:
    return store.has_tables("episodes", FORMAT)
