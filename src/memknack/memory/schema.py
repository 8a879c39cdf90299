"""The store's format. docs/formats.md describes it."""

import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate
from operator import sub

FORMAT = 1

# Each space numbers its own events, entries and files from 1. A row's slot is its space's base plus that number,
# so a space is one range of each table.
SPAN = 1 << 32
NUMBER = SPAN - 1

# A row is live from the event at `born` until the event at `died`.
LIVE = 1 << 40
IS_LIVE = f"died + 0 = {LIVE}"  # for rows that are found by slot: adding 0 keeps a planner from another index

# A seal is the salt of a row's erasable text; once the text is erased, it is the salted digest.
TABLES = (
    """CREATE TABLE spaces (
        base INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, position INTEGER NOT NULL, digest BLOB NOT NULL,
        last_entry INTEGER NOT NULL, last_file INTEGER NOT NULL, due INTEGER, forgot INTEGER NOT NULL,
        policy INTEGER NOT NULL, changed INTEGER NOT NULL, indexed INTEGER NOT NULL,
        indexed_entries INTEGER NOT NULL, indexed_chars INTEGER NOT NULL, unindexed INTEGER NOT NULL)""",
    """CREATE TABLE events (
        slot INTEGER PRIMARY KEY, time INTEGER NOT NULL, actor TEXT NOT NULL, origin TEXT NOT NULL, episode TEXT,
        step INTEGER, operation TEXT NOT NULL, status INTEGER NOT NULL, policy INTEGER NOT NULL, read BLOB, added BLOB,
        removed BLOB, text_of INTEGER, effects TEXT, digest BLOB NOT NULL, seal BLOB NOT NULL, payload TEXT)""",
    "CREATE INDEX events_by_episode ON events (episode) WHERE episode IS NOT NULL",
    # A rename ends one row and begins another with the same `file`, so that the entries stay where they are.
    """CREATE TABLE files (
        slot INTEGER PRIMARY KEY, base INTEGER NOT NULL, file INTEGER NOT NULL, kind TEXT NOT NULL,
        born INTEGER NOT NULL, died INTEGER NOT NULL, entries INTEGER NOT NULL, chars INTEGER NOT NULL,
        seal BLOB NOT NULL, path TEXT)""",
    "CREATE INDEX files_by_path ON files (base, died, path)",
    "CREATE INDEX files_by_file ON files (file, died)",
    """CREATE TABLE entries (
        slot INTEGER PRIMARY KEY, born INTEGER NOT NULL, died INTEGER NOT NULL, lookup INTEGER, file INTEGER NOT NULL,
        rank BLOB NOT NULL, position INTEGER NOT NULL, time INTEGER NOT NULL, actor TEXT NOT NULL,
        origin TEXT NOT NULL, episode TEXT, step INTEGER, expires INTEGER, sources BLOB, replaces INTEGER,
        seal BLOB NOT NULL, key TEXT, text TEXT)""",
    "CREATE INDEX entries_by_file ON entries (file, died, rank, born)",
    "CREATE INDEX entries_by_lookup ON entries (lookup) WHERE lookup IS NOT NULL",
    f"CREATE INDEX entries_by_expiry ON entries ((slot >> 32), expires) WHERE expires IS NOT NULL AND died = {LIVE}",
    # The earlier lives of entries that an undo brought back.
    "CREATE TABLE lives (slot INTEGER, born INTEGER, died INTEGER NOT NULL, PRIMARY KEY (slot, born))",
    "CREATE TABLE pending (slot INTEGER PRIMARY KEY)",
    "CREATE TABLE policies (id INTEGER PRIMARY KEY, rules TEXT NOT NULL)",
    # This and the word index derive from the entries, and can be emptied and filled again.
    "CREATE TABLE vectors (slot INTEGER PRIMARY KEY, model TEXT NOT NULL, vector BLOB NOT NULL)",
)

_SHORT_LIST = 12


def pack(ids: Sequence[int]) -> bytes | None:
    """Ids in their order: a short list as it is, a long one as compressed differences."""
    if not ids:
        return None
    if len(ids) <= _SHORT_LIST:
        return struct.pack(f"<B{len(ids)}i", 0, *ids)
    steps = struct.pack(f"<{len(ids)}i", ids[0], *map(sub, ids[1:], ids))
    compressor = zlib.compressobj(1, wbits=-10, memLevel=3)  # setting up the default sizes costs more than the work
    return b"\1" + compressor.compress(steps) + compressor.flush()


def unpack(packed: bytes | None) -> tuple[int, ...]:
    if not packed:
        return ()
    if packed[0] == 0:
        return struct.unpack_from(f"<{len(packed) // 4}i", packed, 1)
    steps = zlib.decompress(packed[1:], wbits=-10)
    return tuple(accumulate(struct.unpack(f"<{len(steps) // 4}i", steps)))


def lookup_of(file: int, key: str | None, text: str) -> int:
    """The number under which a live entry is indexed: by its key if it has one, else by its text."""
    return (file % 0x7FFFFFFF) << 32 | zlib.crc32((text if key is None else key).encode())


def last_rank(entry: int) -> bytes:
    """Entries sort by rank. This one sorts after all that are older."""
    return entry.to_bytes(4)


def rank_between(low: bytes, high: bytes) -> bytes:
    """Ranks are fractions in base 256, so there is always room between two."""
    size = max(len(low), len(high))
    start, end = (int.from_bytes(rank.ljust(size, b"\0")) for rank in (low, high))
    if end - start < 2:
        size, start, end = size + 1, start << 8, end << 8
    return ((start + end) // 2).to_bytes(size)
