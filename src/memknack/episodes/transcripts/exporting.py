"""Episodes out of the store, one ATIF file each."""

from collections.abc import Sequence
from pathlib import Path

from memknack.episodes.reader import find_episode, list_episodes
from memknack.episodes.transcripts import atif
from memknack.episodes.transcripts.importing import Show
from memknack.episodes.transcripts.stored import read_episode
from memknack.memory import NotFound, Space
from memknack.memory.location import expanded
from memknack.memory.private_files import replacing
from memknack.memory.space import USER


def export_episodes(
    space: Space, folder: Path, wanted: Sequence[str] = (), show: Show = lambda label, done, total: None
) -> list[str]:
    """Writes the episodes whose ids begin as `wanted` says, or all. Returns the names of the files."""
    space.require("export", USER)
    named = list(dict.fromkeys(find_episode(space, start) for start in wanted))
    if not (chosen := named or list_episodes(space.store, space.name, work_only=True)):
        raise NotFound(f"The space {space.name!r} has no recorded episodes.")
    for done, episode_id in enumerate(chosen):
        show("Exporting", done, len(chosen))
        with replacing(expanded(folder) / f"{episode_id}.json") as file:
            atif.write(read_episode(space.store, episode_id), episode_id, file)
    return [f"{episode_id}.json" for episode_id in chosen]
