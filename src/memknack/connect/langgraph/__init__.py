"""A LangGraph store over a memory: `builder.compile(store=MemknackStore(memory))`."""

import asyncio
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from memknack.api import Memory
from memknack.connect._agent import Agent, Changes, Plug
from memknack.connect.langgraph._format import key_of, namespace_of, path_of, row_of, tables_under, text_of, value_of
from memknack.connect.langgraph._matching import compile_filter, fits
from memknack.connect.langgraph._search import page
from memknack.errors import MissingExtra
from memknack.memory import Author, Entry, NotFound, Refused

try:
    from langgraph.store import base
except ImportError as error:
    raise MissingExtra.needed_for("The LangGraph store", "langgraph") from error

__all__ = ["MemknackStore"]

# A read renews an item's time to live, and a renewal is a write. With this much to spare, few reads need one.
_SPARE = 1.1
_MOST_TIMES_KEPT = 100_000


class MemknackStore(Plug, base.BaseStore):
    """Every put is logged as the agent's and keeps its history. `ttl` is LangGraph's `TTLConfig`."""

    supports_ttl = True

    def __init__(
        self, memory: Memory, *, read_only: bool = False, untrusted: bool = False, ttl: base.TTLConfig | None = None
    ) -> None:
        if not isinstance(ttl, dict | None):
            raise Refused(f'ttl is a TTLConfig, such as {{"default_ttl": 60}}, not {ttl!r:.40}.')
        self._agent = Agent(memory, untrusted)
        self._space, self._read_only = memory.space, read_only
        self._redacting = memory.space.store.redact
        self._times: dict[tuple[int, float], tuple[float, float]] = {}
        self.ttl_config = ttl

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """One transaction. As in LangGraph's own stores, its reads see none of its puts."""
        ops = list(ops)
        for op in ops:
            if isinstance(label := getattr(op, "namespace", getattr(op, "namespace_prefix", ())), str):
                raise base.InvalidNamespaceError(f"A namespace is a tuple of labels. Write ({label!r:.80},).")
            base.validate_op_namespace(op)
        with self._agent.changes("langgraph", {}) as changes:
            results = [None if isinstance(op, base.PutOp) else self._read(op, changes.author) for op in ops]
            for op in ops:
                if isinstance(op, base.PutOp):
                    self._put(op, changes)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _put(self, op: base.PutOp, changes: Changes) -> None:
        if self._read_only:
            raise Refused("This store is read-only.")
        if not op.namespace and op.value is not None:
            raise base.InvalidNamespaceError("Namespace cannot be empty.")
        if op.ttl is not None and not (isinstance(op.ttl, int | float) and 0 < op.ttl < math.inf):
            raise Refused(f"ttl is a number of minutes above 0, not {op.ttl!r}.")
        path, row = path_of(op.namespace, self._redacting), row_of(str(op.key), self._redacting)
        if op.value is not None:
            text = text_of(op.value, self._redacting)
            changes.make(self._space.upsert, path, row, text, ttl=op.ttl and op.ttl * 60 * _SPARE)
        elif op.namespace:
            with suppress(NotFound):
                self._space.entries(path, key=row)  # first, or deleting nothing could wait for approval
                changes.make(self._space.delete, path, row)

    def _read(self, op: base.Op, author: Author) -> base.Result:
        self._space.require("read", author)
        if isinstance(op, base.GetOp):
            return self._get(op, author) if op.namespace else None
        if not isinstance(op, base.SearchOp | base.ListNamespacesOp):
            raise Refused(f"{type(op).__name__} is not one of LangGraph's store operations.")
        if op.limit < 0 or op.offset < 0:
            raise Refused(f"limit and offset are 0 or more; got {op.limit} and {op.offset}.")
        return self._search(op, author) if isinstance(op, base.SearchOp) else self._namespaces(op, author)

    def _get(self, op: base.GetOp, author: Author) -> base.Item | None:
        path, row = path_of(op.namespace, self._redacting), row_of(str(op.key), self._redacting)
        try:
            [entry] = self._space.entries(path, key=row, author=author)
        except NotFound:
            return None
        found = self._item(entry, None, op.refresh_ttl, author)
        return base.Item(**{field: getattr(found, field) for field in base.Item.__slots__})

    def _namespaces(self, op: base.ListNamespacesOp, author: Author) -> list[tuple[str, ...]]:
        self._space.apply("list", {}, author)
        found = {
            namespace[: op.max_depth]
            for namespace in (namespace_of(table.path) for table in tables_under(self._space, ()))
            if all(fits(namespace, end, pattern) for end, pattern in op.match_conditions or ())
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _search(self, op: base.SearchOp, author: Author) -> list[base.SearchItem]:
        passes = compile_filter(op.filter) if op.filter else None
        tables = tables_under(self._space, tuple(op.namespace_prefix))
        found = page(self._space, author, tables, op.query, passes, op.offset, op.limit)
        # Backwards, since a renewal makes an item the newest.
        return [self._item(entry, score, op.refresh_ttl, author) for entry, score in reversed(found)][::-1]

    def _item(self, entry: Entry, score: float | None, renew: bool, author: Author) -> base.SearchItem:
        created, updated = (datetime.fromtimestamp(moment, UTC) for moment in self._created_and_updated(entry))
        key = entry.key or ""
        if renew and entry.expires and not self._read_only and not self._space.policy.rule(entry.path).ttl:
            life = entry.expires - entry.time
            if entry.expires - time.time() < life / _SPARE:
                # The transaction takes back a request for approval, which a mere read must not make.
                with suppress(Refused), self._space.store.transaction():
                    self._space.upsert(entry.path, key, entry.text, author=author, sources=[entry.id], ttl=life)
        return base.SearchItem(namespace_of(entry.path), key_of(key), value_of(entry.text), created, updated, score)

    def _created_and_updated(self, entry: Entry) -> tuple[float, float]:
        """From the row's history, of which only the part since the last look is walked."""
        newest, updated = entry, None
        while not (known := self._times.get((entry.id, entry.time))) and entry.replaces:
            earlier = self._space.entry(entry.replaces)
            if earlier.text != entry.text:  # or it was only renewed
                updated = updated or entry.time
            entry = earlier
        created, changed = known or (entry.time, entry.time)
        if len(self._times) >= _MOST_TIMES_KEPT:
            self._times.clear()
        self._times[newest.id, newest.time] = times = (created, updated or changed)
        return times
