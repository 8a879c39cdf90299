"""One request: its parameters, and the spaces and run folders that its grant lets it reach.

Pages get at a store only through here. With `run` and `db`, the `space` is one of a store in a run's folder.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from memknack.episodes import EpisodeReader
from memknack.episodes.browsing import episode_counts, episode_in, latest_episodes
from memknack.memory import Author, NotFound, Space, Store
from memknack.memory.grants import Grant
from memknack.ui.place import same_place
from memknack.ui.viewer.folders import Run, find_runs

ROOT = "/ui"
_PLACE = ("run", "db", "space")
_MOST_DIGITS = 15


@dataclass(frozen=True, slots=True)
class Sources:
    space: Space  # the one shown first. Its policy binds what is done to it, and its store's others are offered too
    folders: Sequence[Path] = ()  # runs, and folders of runs


class Visit:
    def __init__(self, request: Request, sources: Sources, form: Mapping[str, str]) -> None:
        self.grant: Grant = request.state.grant
        self.sources = sources
        self.form = form
        self.author = Author(self.grant.actor)
        self.page = request.url.path.removeprefix(f"{ROOT}/")
        self._query = {name: value.replace("\0", "\ufffd") for name, value in request.query_params.items()}
        self._open = ExitStack()

    def close(self) -> None:
        self._open.close()

    def text(self, name: str) -> str:
        return self._query.get(name, "")

    def number(self, name: str, default: int | None = None) -> int:
        if not (value := self.text(name)) and default is not None:
            return default
        if not (value.isascii() and value.isdigit() and len(value) <= _MOST_DIGITS):
            raise HTTPException(400, f"The address needs a whole number for '{name}', and has {value!r:.40}.")
        return int(value)

    def url(self, page: str, **given: object) -> str:
        """Of another page about the same place. A parameter that is None is left out."""
        return address(page, **{name: self._query.get(name) for name in _PLACE} | given)

    def again(self, **changes: object) -> str:
        return address(self.page, **self._query | {"did": None, "forgot": None} | changes)

    def redirect(self, page: str, **given: object) -> Response:
        return RedirectResponse(self.url(page, **given), 303)

    @cached_property
    def runs(self) -> dict[str, Run]:
        return find_runs(self.sources.folders) if self.grant.everything else {}

    def run(self, name: str) -> Run:
        if not self.grant.everything:
            raise HTTPException(403, "Run folders belong to no space, so they need a token for all spaces.")
        whole = self.runs.get(name.partition("/")[0])
        for run in (whole, *whole.arms) if whole else ():
            if run.name == name:
                return run
        raise NotFound(f"There is no run {name!r:.80}. To open one, start with: memknack ui FOLDER")

    def store_at(self, run: str, db: str) -> Store:
        if not (run or db):
            return self.sources.space.store
        return self._open.enter_context(Store(self.run(run).store_path(db), durable=False))

    @cached_property
    def _store(self) -> Store:
        return self.store_at(self.text("run"), self.text("db"))

    @cached_property
    def _episode_counts(self) -> dict[str, int]:
        return episode_counts(self._store)

    @property
    def episode_count(self) -> int:
        return self._episode_counts.get(self.space.name, 0)

    @cached_property
    def spaces(self) -> list[str]:
        return sorted(filter(self.grant.allows, {*self._store.spaces(), *self._episode_counts}))

    @cached_property
    def space(self) -> Space:
        usual = "default" if self.text("db") else self.sources.space.name
        is_meant = self.grant.allows(usual) and (usual != "default" or usual in self.spaces)
        if not (self.text("space") or is_meant):
            # Links then name it, or a form could reach another space that has come first meanwhile.
            self._query["space"] = [*self.spaces, *sorted(self.grant.spaces or ()), ""][0]
        return self.space_in(self._store, self.text("space") or usual)

    @property
    def place(self) -> str:
        """For the commands that a page suggests. Where the store lies is not for those who come with a token."""
        return same_place(None if self.grant.token else self._store.path, self.space.name)

    def space_in(self, store: Store, name: str) -> Space:
        if not self.grant.allows(name):
            raise HTTPException(403, f"This token is not for the space {name!r:.80}.")
        first, space = self.sources.space, store.space(name)
        space = first if store is first.store and space.name == first.name else space
        if (viewers := space.policy.viewers) is not None and not self.author.is_among(viewers):
            raise HTTPException(403, f"The scaffold does not let {self.author.actor} read this memory.")
        return space

    @property
    def may_change(self) -> bool:
        return not self.text("db") and self.grant.allows(self.space.name, write=True)

    @property
    def space_to_change(self) -> Space:
        if not self.may_change:
            why = "A run's stores are its record, and are" if self.text("db") else "With this token, the space is"
            raise HTTPException(403, f"{why} only for reading.")
        return self.space

    def episode(self, space: Space, id: str) -> EpisodeReader:
        """Without an id, the latest."""
        found = [episode_in(space.store, space.name, id)] if id else latest_episodes(space.store, space.name, 1)
        if not (found and found[0]):
            raise NotFound(f"The space {space.name!r} has no episode {f'{id!r:.80}' if id else 'yet'}.")
        return found[0]


def address(page: str, /, **given: object) -> str:
    query = urlencode({name: value for name, value in given.items() if value not in (None, "")}, safe="/")
    return f"{ROOT}/{page}{query and '?'}{query}"
