"""Reads recorded episodes, a page at a time, so that length costs no memory."""

import json
import sys
from collections.abc import Iterator

from memknack.episodes import decisions
from memknack.episodes.records import Decision, EpisodeInfo, Setting, Step
from memknack.episodes.schema import has_tables
from memknack.episodes.screens import read_screen
from memknack.episodes.texts import Convert, TextReader
from memknack.memory import NotFound, Space, Store
from memknack.memory.log import Rules

OWN_RECORD = "own_record_of"  # the detail that marks a record of one of our own roles' calls, such as a dreamer's
IS_WORK = f"""replace(details, '"{OWN_RECORD}":', '') = details"""  # within a JSON string, the quotes are escaped
_PAGE_STEPS = 500


def list_episodes(store: Store, space: str | None = None, *, work_only: bool = False) -> list[str]:
    """The ids of the store's episodes, oldest first. `work_only` leaves out those that have `OWN_RECORD`."""
    sql = f"SELECT id, space FROM episodes {f'WHERE {IS_WORK}' * work_only} ORDER BY number"
    rows = store.execute(sql) if has_tables(store) else []
    return [episode_id for episode_id, its_space in rows if space in (None, its_space)]


def find_episode(space: Space, start: str | None) -> str:
    """The episode whose id starts so, or the latest."""
    episodes = list_episodes(space.store, space.name)
    if not episodes:
        raise NotFound(f"The space {space.name!r} has no recorded episodes.")
    if start is None:
        return (list_episodes(space.store, space.name, work_only=True) or episodes)[-1]
    matches = [episode for episode in episodes if episode.startswith(start.strip().lower())]
    if len(matches) > 1:
        raise NotFound(f"{len(matches)} episodes have an id that starts with {start!r}. Give more of it.")
    if not matches:
        raise NotFound(f"The space {space.name!r} has no episode {start!r:.80}. The latest is {episodes[-1]}.")
    return matches[0]


class EpisodeReader:
    def __init__(self, store: Store, episode_id: str) -> None:
        columns = "number, space, task, started, scaffold, models, details, rules, status, ended, score, error"
        rows = has_tables(store) and store.execute(f"SELECT {columns} FROM episodes WHERE id = ?", (episode_id,))
        if not rows:
            raise NotFound(f"the store has no episode {episode_id!r:.80}")
        self._number, space, task, started, scaffold, models, details, rules, status, ended, score, error = rows[0]
        self._store = store
        text = self._texts()
        self.info = EpisodeInfo(
            *(episode_id, space, text(task), started, scaffold, json.loads(models), json.loads(details)),
            *(status, ended, score, text(error)),
        )
        self.space = store.space(space)
        self.policy = Rules.from_text(rules).policy()  # the one that the episode ran under
        last = store.execute("SELECT max(number) FROM episode_steps WHERE episode = ?", (self._number,))[0][0]
        self.step_count: int = 0 if last is None else last + 1

    def steps(self, first: int = 0, last: int = sys.maxsize) -> Iterator[Step]:
        text = self._texts()
        for bounds in _pages(first, min(last, self.step_count - 1)):
            for number, observation, action, time, position, invalid, place, tokens, chars in self._store.execute(
                "SELECT number, observation, action, time, log_position, invalid, place, input_tokens, memory_chars"
                " FROM episode_steps WHERE episode = ? AND number BETWEEN ? AND ? ORDER BY number",
                (self._number, *bounds),
            ):
                yield Step(
                    *(number, text(observation), action and text(action), time, position, bool(invalid)),
                    *(place and text(place), tokens, chars),
                )

    def step(self, number: int) -> Step:
        if not 0 <= number < self.step_count:
            extent = f"the steps run from 0 to {self.step_count - 1}" if self.step_count else "none is recorded yet"
            raise NotFound(f"there is no step {number}: {extent}")
        return next(self.steps(number, number))

    def screen(self, number: int) -> bytes:
        return read_screen(self._store, self._number, number)

    def decisions(self, first: int = 0, last: int = sys.maxsize) -> Iterator[Decision]:
        text = self._texts()
        # An episode that crashed may have decisions for the step after its last.
        for bounds in _pages(first, min(last, self.step_count)):
            for step, role, turn, model, body in self._store.execute(
                "SELECT step, role, turn, model, body FROM episode_decisions"
                " WHERE episode = ? AND step BETWEEN ? AND ? ORDER BY step, number",
                (self._number, *bounds),
            ):
                yield decisions.unpack(step, role, turn, model, body, text)

    def setting(self) -> Setting:
        query = "SELECT log_position, adapters, operations FROM episodes WHERE number = ?"
        [(position, adapters, operations)] = self._store.execute(query, (self._number,))
        return Setting(position, json.loads(adapters), json.loads(operations))

    def calls(self, first: int = 0, last: int = sys.maxsize) -> dict[tuple[str, str], int]:
        """How many calls each role made to each model in these steps."""
        rows = self._store.execute(
            "SELECT role, model, count(*) FROM episode_decisions WHERE episode = ? AND step BETWEEN ? AND ?"
            " GROUP BY role, model ORDER BY min(number)",
            (self._number, first, last),
        )
        return {(role, model): count for role, model, count in rows}

    def _texts(self) -> Convert:
        return TextReader(self._store, self._number).text


def _pages(first: int, last: int) -> Iterator[tuple[int, int]]:
    for start in range(max(first, 0), last + 1, _PAGE_STEPS):
        yield start, min(start + _PAGE_STEPS - 1, last)
