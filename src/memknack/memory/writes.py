"""The operations that change a space. Each returns its answer for a model."""

from collections.abc import Callable, Sequence

from memknack.memory.change import Change, least_trusted
from memknack.memory.duplicates import closest
from memknack.memory.errors import NearDuplicate, NotFound, Refused
from memknack.memory.operations import clean, excerpt
from memknack.memory.redaction import MARK, redact_value
from memknack.memory.schema import LIVE, rank_between
from memknack.memory.state import File, Note
from memknack.memory.types import FileRule, Kind

# Each append to a card stores its whole text again. Past both of these, the card becomes a log.
CARD_CHARS, CARD_VERSIONS = 2_000, 32


def create(change: Change, path: str, kind: Kind | None = None) -> str:
    if file := change.find(path):
        if kind and kind != file.kind:
            raise Refused(f"{path} already exists, as a {file.kind}.")
        return f"{path} already exists."
    change.permit(path)
    return f"Created the {change.find_or_create(path, kind or 'log').kind} {path}."


def append(change: Change, path: str, text: str) -> str:
    return insert(change, path, None, text)


def insert(change: Change, path: str, after: int | None, text: str) -> str:
    rule = change.permit(path)
    file = _without_keys(change.find_or_create(path, "log"))
    if not text.strip():
        raise Refused("text is empty.")
    if file.kind == "card":
        old = change.notes(file)
        if old and "ttl" in change.draft.arguments:
            raise Refused(f"{path} is a card, which expires as a whole. Give the ttl to write, or use a log.")
        whole = _insert_line(old[0].text if old else "", after, text, path)
        outgrown = after is None and old and not old[0].expires and _outgrown(change, file, rule)
        change.remove(file, old)
        if outgrown:
            file, whole = change.change_kind(file, "log"), whole.removesuffix("\n")
        change.add(file, whole, replaces=old[0] if old else None, derives=True)
    elif rule.unique and (same := change.matching(file, None, text)):
        if _keeps(change, file, same, text):
            change.draft.read = [same.id]
            return f"{path} already holds this; nothing was added."
        change.remove(file, [same])
        change.add(file, text, rank=same.rank, replaces=same)
    else:
        if rule.near_duplicate and (near := closest(change, file, text, rule.near_duplicate)):
            shown = excerpt(near.text, 1000)
            raise NearDuplicate(f"Not added: {path} has a similar entry. Use replace to update it:\n{shown}", near.id)
        change.add(file, text, rank=None if after is None else _rank_after(change, file, after))
    return f"Added to {path}." + _fit(change, file, rule)


def write(change: Change, path: str, text: str) -> str:
    rule = change.permit(path)
    file = _without_keys(change.find_or_create(path, "card"))
    old = change.notes(file)
    if (len(old) == 1 and _keeps(change, file, old[0], text)) or not (old or text):
        return f"{path} is unchanged."
    change.remove(file, old)
    if text:
        change.add(file, text, replaces=old[0] if len(old) == 1 else None)
    return f"Wrote {path}." + _fit(change, file, rule)


def upsert(change: Change, path: str, key: str, text: str) -> str:
    rule = change.permit(path)
    file = change.find_or_create(path, "table")
    if file.kind != "table":
        raise Refused(f"{path} is a {file.kind}, so it has no keys. Use {'append' if file.kind == 'log' else 'write'}.")
    if old := change.matching(file, key):
        if _keeps(change, file, old, text):
            return f"{key} in {path} is unchanged."
        change.remove(file, [old])
    change.add(file, text, key, replaces=old)
    return f"{'Updated' if old else 'Added'} {key} in {path}." + _fit(change, file, rule)


def replace(change: Change, path: str, old: str, new: str) -> str:
    rule, file = change.permit(path), change.file(path)
    note = _only(change, file, old, "old")
    if note.text.count(old) > 1:
        raise Refused(f"old occurs more than once in {path}. Quote more of the text around it.")
    text = note.text.replace(old, new)
    if change.redact and (safe := redact_value(note.key, text)) != text:  # a secret only beside its label
        text, change.draft.arguments = safe, {**change.draft.arguments, "new": MARK}
    return _rewrite(change, file, rule, note, text, derives=old != note.text)


def delete(change: Change, path: str, key: str | None = None, text: str | None = None) -> str:
    change.permit(path)
    file = change.file(path)
    if key is not None:
        change.remove(file, [change.row(file, key)])
        return f"Deleted {key} from {path}."
    if text is not None:
        note = _only(change, file, text, "text")
        if file.kind == "card" and text != note.text:
            raise Refused(f"{path} is a card, which is one entry. To remove a part, use replace with an empty new.")
        change.remove(file, [note])
        return f"Deleted 1 entry from {path}."
    change.remove(file, change.notes(file))
    if path in change.policy.files:
        return f"Emptied {path}."
    change.close_file(file)
    return f"Deleted {path}."


def rename(change: Change, path: str, new_path: str) -> str:
    change.permit(path)
    change.permit(new_path)
    file = change.file(path)
    if path in change.policy.files:
        raise Refused(f"{path} is a declared file, and keeps its name.")
    if change.find(new_path) or new_path in change.policy.files:
        raise Refused(f"{new_path} already exists.")
    change.permit_new(new_path)
    change.close_file(file)
    change.open_file(new_path, file.kind, file.id, file.entries, file.chars)
    return f"Renamed {path} to {new_path}."


def edit(change: Change, id: int, text: str) -> str:
    [note] = _live(change, [id])
    file = change.file_of(note)
    if change.redact and note.key is not None:
        text = redact_value(note.key, text)
        change.draft.arguments = {**change.draft.arguments, "text": text}
    return _rewrite(change, file, change.permit(file.path), note, text, derives=True)


def remove(change: Change, ids: Sequence[int]) -> str:
    for note in _live(change, ids):
        file = change.file_of(note)
        change.permit(file.path)
        change.remove(file, [note])
    return "Removed."


def exchange(change: Change, path: str, old: Sequence[int], new: Sequence[tuple[str, Sequence[int]]]) -> str:
    cited = {id for _, sources in new for id in sources}
    origins = {note.id: note.origin for note in change.notes_by_id(cited)}
    if missing := cited.difference(origins):
        raise NotFound(f"There is no entry {min(missing)} to use as a source.")
    change.origin = least_trusted(change.origin, *origins.values())  # so that the policy judges the worst of them
    rule, file = change.permit(path), change.find_or_create(path, "log")
    notes = _live(change, old)
    if file.kind != "log" or any(note.file != file.id for note in notes):
        raise Refused(f"{path} must be a log that holds the entries to take out.")
    change.remove(file, notes)
    for text, sources in new:
        text = clean({"text": text}, change.redact)["text"]
        origin = least_trusted(change.author.origin, *(origins[id] for id in sources))
        change.put(file, text, None, None, origin, change.expiry(file), sources, None)
    return f"Rewrote {path}." + _fit(change, file, rule)


def end_episode(change: Change) -> str:
    for file in change.files():
        if not change.policy.rule(file.path).lasting:
            ids = [entry.id for entry in change.entries(file) if entry.author.episode == change.author.episode]
            change.remove(file, change.notes_by_id(ids))
    return ""


WRITES: dict[str, Callable[..., str]] = {
    action.__name__: action for action in (create, append, write, upsert, insert, replace, delete, rename, edit, remove)
}


def _without_keys(file: File) -> File:
    if file.kind == "table":
        raise Refused(f"{file.path} is a table. Use upsert(path, key, text).")
    return file


def _outgrown(change: Change, card: File, rule: FileRule) -> bool:
    if card.chars <= CARD_CHARS or card.path in change.policy.files or rule.max_chars or rule.max_entries:
        return False
    sql = "SELECT 1 FROM entries WHERE file = ? LIMIT 1 OFFSET ?"
    return bool(change.database.execute(sql, (card.id, CARD_VERSIONS - 1)))


def _live(change: Change, ids: Sequence[int]) -> list[Note]:
    notes = change.notes_by_id(ids, live=True)
    if missing := set(ids).difference(note.id for note in notes):
        raise NotFound(f"There is no live entry {min(missing)}.")
    return notes


def _keeps(change: Change, file: File, note: Note, text: str) -> bool:
    """Whether writing this text over the entry would change nothing. It can renew one, or be a user's word for it."""
    if note.text != text or note.expires or change.expiry(file) or change.origin == "user" != note.origin:
        return False
    change.draft.text_of = note.id
    return True


def _only(change: Change, file: File, text: str, name: str) -> Note:
    if not text:
        raise Refused(f"{name} is empty.")
    if file.kind == "log" and (whole := change.matching(file, None, text)):
        return whole
    notes = change.containing(file, text)
    if not notes:
        raise NotFound(f"{name} does not occur in {file.path}. Read the file, and quote from one entry exactly.")
    if len(notes) > 1:
        raise Refused(f"{name} occurs more than once in {file.path}. Quote more of the text around it.")
    return notes[0]


def _rewrite(change: Change, file: File, rule: FileRule, note: Note, text: str, derives: bool) -> str:
    if text == note.text:
        change.draft.read = [note.id]
        return f"{file.path} is unchanged."
    change.remove(file, [note])
    duplicate = rule.unique and file.kind == "log" and change.matching(file, None, text)
    if (text or file.kind == "table") and not duplicate:
        change.add(file, text, note.key, rank=note.rank, replaces=note, derives=derives)
    return f"Edited {file.path}." + _fit(change, file, rule)


def _insert_line(whole: str, after: int | None, text: str, path: str) -> str:
    lines = whole.removesuffix("\n").split("\n") if whole else []
    if after is not None and after > len(lines):
        raise Refused(f"after must be from 0 to {len(lines)}, the number of lines in {path}.")
    lines.insert(len(lines) if after is None else after, text.removesuffix("\n"))
    return "\n".join(lines) + "\n" * whole.endswith("\n")


def _rank_after(change: Change, file: File, after: int) -> bytes | None:
    if after > file.entries:
        raise Refused(f"after must be from 0 to {file.entries}, the number of entries in {file.path}.")
    if after == file.entries:
        return None
    low = change.notes(file, after - 1, 1)[0].rank if after else b""
    # Removed entries count, for an undo may bring them back.
    lowest = f"(SELECT rank FROM entries WHERE file = ? AND died {{}} {LIVE} AND rank > ? ORDER BY rank LIMIT 1)"
    [ranks] = change.database.execute(f"SELECT {lowest.format('=')}, {lowest.format('<')}", (file.id, low) * 2)
    return rank_between(low, min(filter(None, ranks)))


def _fit(change: Change, file: File, rule: FileRule) -> str:
    """Holds the file to its caps. What it drops is in the event, and so stays in the history."""
    dropped = 0
    while True:
        if rule.max_entries and file.entries > rule.max_entries:
            cap = f"{rule.max_entries} entries"
        elif rule.max_chars and file.chars > rule.max_chars:
            cap = f"{rule.max_chars} characters"
        else:
            return f" It was full, so the oldest {dropped} had to go." if dropped else ""
        older = [note for note in change.notes(file, limit=2) if note.id not in change.added]
        if not older:
            raise Refused(f"{file.path} holds at most {cap}, and this has {file.chars}. Shorten it.")
        if rule.when_full == "refuse":
            raise Refused(f"{file.path} is full: it holds at most {cap}. Delete or shorten something first.")
        change.remove(file, older[:1])
        dropped += 1
