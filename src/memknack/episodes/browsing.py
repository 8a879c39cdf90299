"""What a person who browses episodes asks of the store. None of it reads a whole episode's text."""

import json
from dataclasses import dataclass

from memknack.episodes.reader import EpisodeReader
from memknack.episodes.schema import has_tables
from memknack.episodes.texts import TextReader
from memknack.episodes.transcripts.stored import unpack
from memknack.episodes.transcripts.turns import Turn
from memknack.memory import Store

_NUMBER = "(SELECT number FROM episodes WHERE id = ?)"
_CASE = ("suite", "subtask", "seed", "task_id")  # the details that say which problem was played


@dataclass(frozen=True, slots=True)
class Outline:
    memory_chars: list[tuple[int, int]]  # at evenly spaced steps
    invalid: list[int]  # the first such step of each stretch between them


def episode_counts(store: Store) -> dict[str, int]:
    """By space."""
    return dict(store.execute("SELECT space, count(*) FROM episodes GROUP BY space")) if has_tables(store) else {}


def episode_scores(store: Store, space: str) -> dict[str, float]:
    """By id, for those that have one."""
    sql = "SELECT id, score FROM episodes WHERE space = ? AND score IS NOT NULL"
    return dict(store.execute(sql, (space,))) if has_tables(store) else {}


def latest_episodes(store: Store, space: str, limit: int, skip: int = 0) -> list[EpisodeReader]:
    sql = "SELECT id FROM episodes WHERE space = ? ORDER BY number DESC LIMIT ? OFFSET ?"
    return [EpisodeReader(store, id) for (id,) in store.execute(sql, (space, limit, skip))] if has_tables(store) else []


def episode_in(store: Store, space: str, episode_id: str) -> EpisodeReader | None:
    """None for one of another space too, so that the answer tells nothing of it."""
    sql = "SELECT 1 FROM episodes WHERE id = ? AND space = ?"
    return EpisodeReader(store, episode_id) if has_tables(store) and store.execute(sql, (episode_id, space)) else None


def same_case(reader: EpisodeReader, limit: int) -> list[EpisodeReader]:
    """The space's other episodes of this one's seed or, for transcripts, of its task. The latest come first."""
    info, store = reader.info, reader.space.store
    case = [info.details.get(name) for name in _CASE]
    if case == [None] * len(_CASE):
        return []
    sql = "SELECT id, details FROM episodes WHERE space = ? AND id != ? ORDER BY number DESC"
    rows = store.execute(sql, (info.space, info.id))
    ids = [id for id, details in rows if list(map(json.loads(details).get, _CASE)) == case]
    return [EpisodeReader(store, id) for id in ids[:limit]]


def outline(reader: EpisodeReader, points: int) -> Outline:
    """Each point costs two look-ups, however long the episode."""
    last = reader.step_count - 1
    stride = max(-(-last // points), 1)
    numbers = ", ".join(map(str, sorted({*range(0, last, stride), last})))
    rows = reader.space.store.execute(
        f"""SELECT number, memory_chars,
            (SELECT min(number) FROM episode_steps WHERE episode = own.episode AND invalid = 1 AND number >= own.number)
            FROM episode_steps own WHERE episode = {_NUMBER} AND number IN ({numbers}) ORDER BY number""",
        (reader.info.id,),
    )
    return Outline([row[:2] for row in rows], sorted({row[2] for row in rows} - {None}))


def turns_at(reader: EpisodeReader, step: int) -> list[Turn]:
    """Of an imported or a live episode: the agent's turn that is the step's action, and those since the one before."""
    store = reader.space.store
    sql = f"SELECT episode, body FROM episode_turns WHERE episode = {_NUMBER} AND step = ? ORDER BY number"
    rows = store.execute(sql, (reader.info.id, step))
    return [unpack(json.loads(body), TextReader(store, number).text) for number, body in rows]
