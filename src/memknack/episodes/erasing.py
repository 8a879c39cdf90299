"""Rewrites the text of recorded episodes. Call these within the transaction of a forget."""

import json
from collections.abc import Collection, Iterator

from memknack.episodes.decisions import REFERENCE
from memknack.episodes.reader import OWN_RECORD
from memknack.episodes.recorder import tell_recorder
from memknack.episodes.texts import FORGOTTEN_PIECE, Convert
from memknack.memory import Store
from memknack.memory.database import Row

_PAGE = 1000
_BODIES = ("episode_decisions", "episode_turns")  # their rows hold references within JSON


def erase_episode(store: Store, episode_id: str) -> None:
    """Leaves only its outline: when each step was taken, and how the episode ended."""
    number = _number(store, episode_id)
    mark = f"'{FORGOTTEN_PIECE}'"
    for table in ("episode_texts", "episode_screens", "episode_imports", *_BODIES):
        store.execute(f"DELETE FROM {table} WHERE episode = ?", (number,))
    store.execute(
        f"UPDATE episode_steps SET observation = {mark}, place = NULL,"
        f" action = CASE WHEN action IS NOT NULL THEN {mark} END WHERE episode = ?",
        (number,),
    )
    [(details,)] = store.execute("SELECT details FROM episodes WHERE number = ?", (number,))
    kept = {name: role for name, role in json.loads(details).items() if name == OWN_RECORD}
    store.execute(
        f"UPDATE episodes SET task = {mark}, details = ?, error = CASE error WHEN '' THEN '' ELSE {mark} END"
        " WHERE number = ?",
        (json.dumps(kept), number),
    )
    _count_erasure(store, number)


def erase_text(
    store: Store, episode_id: str, everywhere: Convert, nearby: Convert, steps: Collection[int], dry_run: bool = False
) -> bool:
    """Passes all of an episode's text through `everywhere`, and that of `steps` through `nearby` too.

    Returns whether that changes anything.
    """
    number = _number(store, episode_id)
    changed: dict[int, str] = {}
    changed_nearby: dict[int, str] = {}
    near = {int(piece_id) for used in _references(store, number, steps) for piece_id in used.split()}
    for piece_id, text in _pieces(store, number):
        if (cleaned := everywhere(text)) != text:
            changed[piece_id] = cleaned
        if piece_id in near and (further := nearby(cleaned)) != cleaned:
            changed_nearby[piece_id] = further
    if dry_run:
        return bool(changed or changed_nearby)
    # A piece that other steps use too stays as it is for them, and these steps get a copy.
    shared = _used_elsewhere(store, number, steps, changed_nearby)
    changed |= {piece_id: text for piece_id, text in changed_nearby.items() if piece_id not in shared}
    sql = "UPDATE episode_texts SET text = ? WHERE episode = ? AND id = ?"
    store.executemany(sql, ((text, number, piece_id) for piece_id, text in changed.items()))
    _copy_for(store, number, steps, {piece_id: changed_nearby[piece_id] for piece_id in shared})
    if erasure := _count_erasure(store, number):
        tell_recorder(episode_id, erasure, (lambda t: nearby(everywhere(t))) if steps else everywhere, everywhere)
    return bool(changed or shared)


def _number(store: Store, episode_id: str) -> int:
    return int(store.execute("SELECT number FROM episodes WHERE id = ?", (episode_id,))[0][0])


def _count_erasure(store: Store, number: int) -> int:
    """Returns the new count, or 0 if the episode has ended."""
    sql = "UPDATE episodes SET erasures = erasures + 1 WHERE number = ? AND status = 'running' RETURNING erasures"
    rows = store.execute(sql, (number,))
    return int(rows[0][0]) if rows else 0


def _pieces(store: Store, number: int) -> Iterator[tuple[int, str]]:
    sql = f"SELECT id, text FROM episode_texts WHERE episode = ? AND id > ? ORDER BY id LIMIT {_PAGE}"
    last = -(1 << 62)
    while rows := store.execute(sql, (number, last)):
        yield from rows
        last = rows[-1][0]


def _ends(store: Store, number: int) -> Row:
    """The references of the task and the error, and the last step's number."""
    last = "SELECT coalesce(max(number), -1) FROM episode_steps WHERE episode = ?"
    return store.execute(f"SELECT task, error, ({last}) FROM episodes WHERE number = ?", (number, number))[0]


def _references(store: Store, number: int, steps: Collection[int]) -> Iterator[str]:
    """Those of these steps. The task belongs to the first step, and the error to the one after the last."""
    task, error, last = _ends(store, number)
    yield from (reference for step, reference in ((0, task), (last + 1, error)) if step in steps)
    for step in steps:
        sql = "SELECT observation, action, place FROM episode_steps WHERE episode = ? AND number = ?"
        for row in store.execute(sql, (number, step)):
            yield from filter(None, row)
        for table in _BODIES:
            for (body,) in store.execute(f"SELECT body FROM {table} WHERE episode = ? AND step = ?", (number, step)):
                yield " ".join(REFERENCE.findall(body))


def _used_elsewhere(store: Store, number: int, steps: Collection[int], pieces: Collection[int]) -> set[int]:
    if not (wanted := set(map(str, pieces))):
        return set()
    others = [step for step in range(_ends(store, number)[2] + 2) if step not in steps]
    return {int(id) for used in _references(store, number, others) for id in wanted.intersection(used.split())}


def _copy_for(store: Store, number: int, steps: Collection[int], texts: dict[int, str]) -> None:
    if not texts:
        return
    sql = "SELECT coalesce(min(id), 0) FROM episode_texts WHERE episode = ? AND id < 0"
    [(lowest,)] = store.execute(sql, (number,))
    copies = {str(piece_id): lowest - place for place, piece_id in enumerate(texts, 1)}
    rows = [(number, copies[str(piece_id)], text) for piece_id, text in texts.items()]
    store.executemany("INSERT INTO episode_texts VALUES (?, ?, ?)", rows)

    def repointed(reference: str | None) -> str | None:
        return reference and " ".join([str(copies.get(piece_id, piece_id)) for piece_id in reference.split()])

    task, error, last = _ends(store, number)
    store.execute(
        "UPDATE episodes SET task = ?, error = ? WHERE number = ?",
        (repointed(task) if 0 in steps else task, repointed(error) if last + 1 in steps else error, number),
    )
    for step in steps:
        where = "WHERE episode = ? AND number = ?"
        for row in store.execute(f"SELECT observation, action, place FROM episode_steps {where}", (number, step)):
            sql = f"UPDATE episode_steps SET observation = ?, action = ?, place = ? {where}"
            store.execute(sql, (*map(repointed, row), number, step))
        where = "WHERE episode = ? AND step = ?"
        for table in _BODIES:
            for count, body in store.execute(f"SELECT number, body FROM {table} {where}", (number, step)):
                body = REFERENCE.sub(lambda found: repointed(found[0]) or "", body)
                store.execute(f"UPDATE {table} SET body = ? {where} AND number = ?", (body, number, step, count))
