"""The tokens with which a server's clients prove their grants. The store keeps only a digest of each."""

import hashlib
import json
import math
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from memknack.memory.errors import NotFound, Refused
from memknack.memory.grants import WATCHERS, Grant
from memknack.memory.limits import MAX_PATH, check_name
from memknack.memory.store import Store

PREFIX = "mknk_"
FORMAT = 1
# `spaces` is a JSON list, or NULL for all.
_STATEMENTS = (
    """CREATE TABLE tokens (
        digest TEXT PRIMARY KEY, name TEXT NOT NULL, spaces TEXT, may_write INTEGER NOT NULL,
        created REAL NOT NULL, expires REAL, revoked REAL)""",
)
_NAME = re.compile(rf"(?!{PREFIX})[a-z0-9][a-z0-9._-]{{0,39}}")
_COLUMNS = "name, spaces, may_write, created, expires, revoked"
_MOST_DAYS = 36_500


@dataclass(frozen=True, slots=True)
class Token:
    name: str
    spaces: tuple[str, ...] | None
    write: bool
    created: float
    expires: float | None
    revoked: float | None

    @property
    def is_valid(self) -> bool:
        return self.revoked is None and time.time() < (self.expires or math.inf)

    @property
    def grant(self) -> Grant:
        return Grant(self.name, None if self.spaces is None else frozenset(self.spaces), self.write)


def digest_of(secret: str) -> str:
    """A secret is 192 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.require_tables("tokens", FORMAT, _STATEMENTS)

    def create(
        self, name: str, spaces: Iterable[str] | None, write: bool = False, days: float | None = None
    ) -> tuple[str, Token]:
        """The secret comes first, and cannot be had again. With None for `spaces`, it reaches all."""
        if not _NAME.fullmatch(name := name.strip().lower()):
            raise Refused(f"A token's name is up to 40 letters, digits, . _ and -, and does not begin with {PREFIX}")
        if days is not None and not 0 < days <= _MOST_DAYS:
            raise Refused(f"A token lasts more than 0 days and at most {_MOST_DAYS:,}, not {days:g}.")
        listed = None if spaces is None else json.dumps(sorted(set(map(_checked_space, spaces))))
        secret, now = PREFIX + secrets.token_hex(24), time.time()
        with self._store.transaction():
            if self._select("WHERE name = ? AND revoked IS NULL", name):
                raise Refused(f"There is a token named {name} already. Revoke it first, or choose another name.")
            row = (digest_of(secret), name, listed, int(write), now, days and now + 86400 * days)
            [made] = self._store.execute(
                f"INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL) RETURNING {_COLUMNS}", row
            )
        return secret, _token(*made)

    def revoke(self, name: str) -> Token:
        if (name := name.strip().lower()).startswith(PREFIX):  # one that has leaked; its name may be unknown
            column, value, named = "digest", digest_of(name), "with that secret"
        else:
            column, value, named = "name", name if _NAME.fullmatch(name) else "", f"named {name!r:.80}"
        sql = f"UPDATE tokens SET revoked = ? WHERE {column} = ? AND revoked IS NULL RETURNING {_COLUMNS}"
        with self._store.transaction():
            if not (rows := self._store.execute(sql, (time.time(), value))):
                raise NotFound(f"There is no token {named}, or it is revoked already.")
        return _token(*rows[0])

    def all(self) -> list[Token]:
        """Revoked ones too, since the log may name them."""
        return self._select("ORDER BY created")

    def grant_for(self, digest: str) -> Grant | None:
        return next((token.grant for token in self._select("WHERE digest = ?", digest) if token.is_valid), None)

    def _select(self, rest: str, *values: Any) -> list[Token]:
        return [_token(*row) for row in self._store.execute(f"SELECT {_COLUMNS} FROM tokens {rest}", values)]


def _checked_space(name: str) -> str:
    if name.endswith(WATCHERS):
        raise Refused(f"{name!r:.80} holds the conversations of another space, whose tokens reach it.")
    return check_name(name, "The space's name", MAX_PATH)


def _token(name: str, spaces: str | None, write: int, *times: Any) -> Token:
    return Token(name, None if spaces is None else tuple(json.loads(spaces)), bool(write), *times)
