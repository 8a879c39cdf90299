"""A set of recorded episodes, each with a short name, opened one at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from memknack.episodes import EpisodeReader, list_episodes
from memknack.errors import MemknackError
from memknack.learn.runs.folder import MANIFEST, read_manifest
from memknack.memory import Store
from memknack.memory.location import Location
from memknack.memory.store import store_exists
from memknack.scaffold import Scaffold, load_scaffold


class Traces:
    def __init__(self, places: Mapping[str, tuple[Location, str | None]], scaffold: Scaffold | None = None) -> None:
        """For each name, the store and the episode's id. A run's store holds one episode, and needs no id."""
        self.scaffold = scaffold  # the one that played them all, if that is known
        self._places = dict(places)
        self.names = list(places)

    @classmethod
    def of_files(cls, stores: Iterable[Path]) -> "Traces":
        return cls({path.stem: (path, None) for path in stores if path.exists()})

    @classmethod
    def at(cls, path: Location, scaffold: str | None = None, space: str | None = None) -> "Traces":
        """The episodes in a store or in one of its spaces, or those that one scaffold played in a run's folder."""
        if store_exists(path):
            with Store(path) as store:
                traces = cls({episode_id: (path, episode_id) for episode_id in list_episodes(store, space)})
                # The roles' own records are shown only if they are named, or if there is nothing else.
                traces.names = list_episodes(store, space, work_only=True) or traces.names
        elif isinstance(path, Path) and (path / MANIFEST).is_file():
            read_manifest(path)
            folder = _scaffold_folder(path, scaffold)
            traces = cls.of_files(sorted(folder.glob("*.db")))
            if (saved := path / "scaffolds" / folder.name).is_dir():
                traces.scaffold = load_scaffold(saved)
        else:
            raise MemknackError(f"{path} is neither a run's folder nor a store")
        if not traces.names:
            raise MemknackError(f"{path} holds no episodes" + (f" in the space {space!r}" if space else ""))
        return traces

    def only(self, name: str) -> "Traces":
        """The episode with this name, or with a name that ends so, such as in its seed."""
        matches = [name] if name in self._places else [each for each in self.names if each.endswith(f"-{name}")]
        if len(matches) != 1:
            some = ", ".join(matches[:20] or self.names[:20])
            raise MemknackError(f"{'several episodes are' if matches else 'no episode is'} called '{name}': try {some}")
        return Traces({matches[0]: self._places[matches[0]]}, self.scaffold)

    def __iter__(self) -> Iterator[tuple[str, EpisodeReader]]:
        for path, names in groupby(self.names, lambda name: self._places[name][0]):
            with Store(path, durable=False) as store:
                for name in names:
                    # A worker that was killed at once leaves a store with no episode.
                    if episode_id := self._places[name][1] or next(iter(list_episodes(store)), None):
                        yield name, EpisodeReader(store, episode_id)

    @contextmanager
    def open(self, name: str) -> Iterator[EpisodeReader]:
        for _, episode in self.only(name):
            yield episode
            return
        raise MemknackError(f"the episode '{name}' was stopped before anything was recorded")


def _scaffold_folder(run: Path, scaffold: str | None) -> Path:
    played = {folder.name: folder for folder in sorted(run.glob("episodes/*"))}
    if scaffold is None and len(played) <= 1:
        return next(iter(played.values()), run / "episodes")
    if scaffold is None and not (run / "best").is_dir():
        raise MemknackError(f"{run} holds episodes of several scaffolds; choose with --scaffold: {', '.join(played)}")
    wanted = scaffold if scaffold in played else load_scaffold(scaffold or run / "best").id
    if wanted not in played:
        raise MemknackError(f"{scaffold or 'best'} played no episode in {run}; these did: {', '.join(played)}")
    return played[wanted]
