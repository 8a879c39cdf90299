"""Other programs' transcripts, and our own episodes, in one neutral form.

A `Transcript` has a `task`, a `score` from 0 to 100 (or None), `labels` such as `task_id`, and `turns`. A `Turn` has a
`source` (system, user, agent or tool), a `text`, a `time` (or None) and, if it is the agent's, `calls`. A `Call` has a
`name`, `arguments`, a `result` and the flag `failed`. The agent's nth turn, counting from 0, is the episode's step n.

`read_episode` gives a stored episode, `read_file` the transcripts of a file in any known format, and `from_messages`
the turns of a live list of OpenAI or Anthropic messages. Turns are read as you go, in any number of passes.

In an episode that was recorded here, each action is a call of the tool `ACT` with the one argument `action`, and its
result is the next observation. An import that is under way or was interrupted has the status `running`.

Only what comes from the store is redacted. A call's result is untrusted, and `Turn.origin` gives that of a turn's text.
"""

from memknack.episodes.transcripts.files import find_files, read_file
from memknack.episodes.transcripts.importing import Imported, import_paths
from memknack.episodes.transcripts.messages import from_messages
from memknack.episodes.transcripts.stored import ACT, read_episode
from memknack.episodes.transcripts.turns import Call, Transcript, Turn, looks_failed

__all__ = [
    "ACT",
    "Call",
    "Imported",
    "Transcript",
    "Turn",
    "find_files",
    "from_messages",
    "import_paths",
    "looks_failed",
    "read_episode",
    "read_file",
]
