"""The watcher's decisions beside one step of a recorded episode, without reading those of all the others."""

from dataclasses import dataclass

from memknack.audit.past import base_of
from memknack.episodes import EpisodeReader
from memknack.memory.schema import IS_LIVE, LIVE, NUMBER
from memknack.roles.watcher.files import Files, Logged
from memknack.roles.watcher.progress import OURS, SPOKE


@dataclass(frozen=True, slots=True)
class Watch:
    space: str
    folder: str
    decisions: list[Logged]  # at the step
    reminded: list[int]  # the steps of all reminders, in order


def watch_at(episode: EpisodeReader, step: int) -> Watch | None:
    """None if the episode had no watcher."""
    files = Files(episode.space, episode.info.id)
    execute = files.space.store.execute
    sql = f"SELECT file FROM files WHERE base = ? AND died = {LIVE} AND path = ?"
    if not (found := execute(sql, (base_of(files.space), f"{files.folder}/decisions.md"))):
        return None
    file, own = found[0][0], f"FROM entries WHERE file = ? AND {OURS} AND {IS_LIVE}"
    slots = execute(f"SELECT slot {own} AND {SPOKE} IN (0, 1) AND step = ?", (file, step))
    decisions = [logged for (slot,) in sorted(slots) if (logged := files.logged(slot & NUMBER))]
    reminded = execute(f"SELECT DISTINCT step {own} AND {SPOKE} = 1 ORDER BY step", (file,))
    return Watch(files.space.name, files.folder, decisions, [at for (at,) in reminded])
