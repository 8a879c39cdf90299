"""How an episode turned out, as its user reports it."""

import hashlib
import json
from dataclasses import replace

from memknack.episodes import find_episode, live
from memknack.episodes.schema import has_tables
from memknack.errors import MemknackError
from memknack.memory import Author, NotFound, Space
from memknack.own_agent import checked_score

_SHORTEST_START = 6  # so that a mistyped name, such as 12, is not taken for the start of an id


def episode_id(space: str, key: str) -> str:
    """The id of a conversation's episode follows from its key, which is thus never stored."""
    return hashlib.sha256(json.dumps([space, key]).encode()).hexdigest()[:12]


def report_outcome(space: Space, episode: str, score: float | bool, author: Author | None = None) -> str:
    """Ends the episode with this score, in place of any other, and returns its id.

    `episode` is the conversation's name, or the id, or the start of the id, or `last`. An `author` is logged.
    """
    store, value = space.store, checked_score(score)
    with store.transaction():
        found = _find(space, episode)
        if live.has_tables(store) and store.execute(f"SELECT 1 FROM {live.JOINED} WHERE id = ?", (found,)):
            live.LiveRecord(space, found).finish()
        if not store.execute(
            "UPDATE episodes SET score = ? WHERE id = ? AND status != 'running' RETURNING 1", (value, found)
        ):
            raise MemknackError(f"the episode {found} is still running, and its own program will give the score")
        if author:
            space.note("outcome", {"score": value}, replace(author, episode=found))
    return found


def _find(space: Space, episode: str) -> str:
    for id in (episode_id(space.name, episode), episode) if has_tables(space.store) else ():
        if space.store.execute("SELECT 1 FROM episodes WHERE id = ? AND space = ?", (id, space.name)):
            return id
    if episode == "last":
        return find_episode(space, None)
    if len(episode.strip()) < _SHORTEST_START:
        raise NotFound(f"The space {space.name!r} has no conversation named {episode!r}, and an id is longer.")
    return find_episode(space, episode)
