"""Running an operation: checking it, giving it a transaction, and logging it, whatever comes of it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from memknack.memory import search
from memknack.memory.change import Change, require
from memknack.memory.errors import AwaitingApproval, NearDuplicate, NotFound, Refused
from memknack.memory.limits import check_path
from memknack.memory.log import HELD, NO_RULES, REFUSED, Draft, Head, Log, Rules, now
from memknack.memory.operations import as_logged, clean, excerpt
from memknack.memory.state import File, State
from memknack.memory.tracing import traced
from memknack.memory.types import Author, Event, Hit, Policy
from memknack.memory.writes import WRITES

if TYPE_CHECKING:
    from memknack.memory.embeddings import Embedder, Vectors

T = TypeVar("T")

SCAFFOLD = Author("scaffold")
STORE = Author("store", "observed")
_OPEN = Policy()
_PLAIN_WRITES = ("append", "upsert", "write")  # each changes one file, through `Change.written`


class Runner:
    def __init__(self, log: Log, name: str, policy: Policy | None, redact: bool, embedder: "Embedder | None") -> None:
        self.log = log
        self.database = log.database
        self.name = name
        self.policy = policy or _OPEN
        self.rules = Rules.of(policy) if policy else NO_RULES
        self.redact = redact
        self._common: search.Common = {}
        self._rollbacks = 0
        # The file last written, as it stood at that digest. Any other event or a rollback leaves another digest.
        self._last_write: tuple[bytes, File | None] = (b"", None)
        self._vectors: Vectors | None = None
        if embedder:
            from memknack.memory import embeddings

            self._vectors = embeddings.Vectors(embedder)

    def look(self, action: Callable[[State], T]) -> T:
        """Runs an action on a consistent view that holds nothing expired."""
        with self.database.transaction(write=False):
            head = self.log.head(self.name)
            if not (head.due and head.due <= now()):
                return action(State(self.database, head))
        with self.database.lock:
            with self.database.transaction():
                self.log.save(self.open())
            with self.database.transaction(write=False):
                return action(State(self.database, self.log.head(self.name)))

    def open(self) -> Head:
        head = self.log.open(self.name)
        if head.due and head.due <= now():
            change = Change(self.database, head, Draft("expire", {}, STORE, self.rules), self.policy)
            change.expire()
            if change.removed:
                self.log.append(head, change.finish())
        return head

    def read(self, operation: str, arguments: Mapping[str, Any], author: Author, action: Callable[..., T]) -> T:
        """Runs `action(state, draft, **arguments)`, which notes on the draft what it read."""
        with traced(self, operation, author) as done, self.database.lock:
            try:
                require("read", author, self.policy)
                draft = Draft(operation, clean(arguments, self.redact), author, self.rules)
                head, result = self.look(lambda state: (state.head, action(state, draft, **draft.arguments)))
            except Refused as refusal:
                self.refuse(operation, arguments, author, refusal)
                raise
            self.log.defer(head, draft)
            done(draft)
            return result

    def search(self, arguments: Mapping[str, Any], author: Author, show: Callable[[list[Hit], Draft], T]) -> T:
        def action(state: State, draft: Draft, query: str, path: str | None = None, limit: int = 10) -> T:
            file = None if path is None else state.file(path)
            if state.head.indexed < state.head.changed:
                if not may_write:
                    raise _IndexBehind
                search.catch_up(state)
            if self._rollbacks != self.database.rollbacks:
                self._common, self._rollbacks = {}, self.database.rollbacks
            searching = search.Search(state, self._common, query, file)
            scores = searching.scores(limit)
            if self._vectors:
                scores = self._vectors.blend(searching, scores, limit)
            if state.head.forgot and searching.missed:  # or checking that a text is gone would put it back
                draft.arguments = {**draft.arguments, "query": searching.found_words()}
            return show(searching.hits(scores, limit), draft)

        if self._vectors:
            self._vectors.update(self.log, self.name)
        may_write = False
        try:
            return self.read("search", arguments, author, action)
        except _IndexBehind:
            may_write = True
            with self.database.unsynced_transaction():
                return self.read("search", arguments, author, action)

    def change(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        author: Author,
        action: Callable[..., str] | None = None,
        approved: bool = False,
    ) -> tuple[str, Head, Draft]:
        """Commits a change with its event. Returns the answer for a model, the new head, and the event."""
        with traced(self, operation, author) as done:
            answer, head, draft = self._change(operation, arguments, author, action, approved)
            done(draft)
        return answer, head, draft

    def _change(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        author: Author,
        action: Callable[..., str] | None,
        approved: bool,
    ) -> tuple[str, Head, Draft]:
        try:
            draft = Draft(operation, clean(arguments, self.redact), author, self.rules)
            own = draft.arguments
            if "sources" in own or "ttl" in own:
                own = {name: value for name, value in own.items() if name not in ("sources", "ttl")}
            with self.database.transaction():
                head = self.open()
                before = head.last_entry
                change = Change(self.database, head, draft, self.policy, approved, self.redact)
                (digest, file), self._last_write = self._last_write, (b"", None)
                if digest == head.digest and operation in _PLAIN_WRITES:
                    change.written = file
                answer = (action or WRITES[operation])(change, **own)
                self.log.append(head, change.finish())
                self._last_write = (head.digest, change.written if operation in _PLAIN_WRITES else None)
                self.log.save(head)
                if head.last_entry // search.INDEX_BATCH > before // search.INDEX_BATCH:
                    search.catch_up(change)
        except AwaitingApproval as waiting:
            if action:
                self.refuse(operation, arguments, author, denial := Refused(f"Only a user may {operation} here."))
                raise denial from None
            waiting.position = self._hold(Draft(operation, draft.arguments, author, self.rules, status=HELD))
            raise
        except Refused as refusal:
            self.refuse(operation, arguments, author, refusal)
            raise
        return answer, head, draft

    def event(self, operation: str, author: Author, action: Callable[..., str] | None = None, **given: Any) -> Event:
        _, head, draft = self.change(operation, given, author, action)
        return Event(
            *(head.position, draft.time / 1e6, author, operation, draft.arguments),
            *(tuple(draft.read), tuple(draft.added), tuple(draft.removed)),
            digest=head.digest.hex(),
        )

    def note(self, operation: str, arguments: Mapping[str, Any], author: Author) -> None:
        with self.database.lock:
            self.log.defer(self.log.head(self.name), Draft(operation, arguments, author, self.rules))

    def _hold(self, draft: Draft) -> int:
        with self.database.transaction():
            head = self.open()
            self.log.append(head, draft)
            self.log.save(head)
            self.database.execute("INSERT INTO pending VALUES (?)", (head.base + head.position,))
        return head.position

    def refuse(self, operation: object, arguments: object, author: Author, refusal: Refused) -> None:
        draft = Draft(excerpt(operation, 40), as_logged(arguments), author, self.rules, status=REFUSED)
        draft.error = excerpt(str(refusal), 2000)
        if isinstance(refusal, NearDuplicate):
            draft.read = [refusal.entry]
        with self.database.lock:
            head = self.log.head(self.name)
            if head.forgot and isinstance(refusal, NotFound):  # or checking that a name is gone would put it back
                draft.arguments, draft.error = {}, "Not found."
            self.log.defer(head, draft)

    def require_owner(self, author: Author, action: str) -> None:
        require("change", author, self.policy)
        if author.origin != "user":
            raise Refused(f"Only a user may {action}.")

    def declare(self) -> None:
        """Makes the policy's files exist."""
        if not self.policy.files:
            return
        kinds = {check_path(path): rule.kind for path, rule in self.policy.files.items()}
        if self.look(lambda state: all((f := state.find(path)) and f.kind == kind for path, kind in kinds.items())):
            return
        with self.database.transaction():
            for path, kind in kinds.items():
                file = State(self.database, self.log.head(self.name)).find(path)
                if file is None:
                    self.change("create", {"path": path, "kind": kind}, SCAFFOLD)
                elif file.kind != kind:
                    raise Refused(
                        f"{path} is declared as a {kind}, but the space {self.name!r} has it as a {file.kind}. "
                        "Rename or delete it first."
                    )


class _IndexBehind(Exception):
    """A search must start again with the right to write."""
