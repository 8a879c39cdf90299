"""The watcher: steps in, and a reminder or silence out. docs/watcher.md tells how it decides.

A host makes one `Watcher` for each conversation. Before each call of the agent's model it says what is new, and asks:

    watcher = Watcher(space, "any id")       # the rules form. Or: Watcher(space, id, model, scaffold, log_only=True)
    watcher.follow(turns)                    # the whole conversation so far, as neutral turns; it finds what is new
    watcher.see(turns)                       # or only the new turns, for a host that is told of each just once
    watcher.compacted()                      # the agent has lost its earlier turns; `follow` notices this by itself
    reminder = watcher.remind()              # or `await watcher.aremind()`; a Reminder, or None
    reminder.text                            # framed and escaped: give it to the agent as it is
    watcher.close()

Give an agent's turn together with its calls' results. Asking again with nothing new logs nothing and repeats nothing.

The rules decide at once. A model is woken by events and works in the background, so `remind` returns without waiting,
and what the model wrote comes from a later call. With `blocking=True` it waits. The model runs on `loop`, or else on
the caller's under `aremind` and on one shared thread under `remind`. Keep to one form for a model. `wait()`
and `await settle()` return once the work under way is saved, and `close` waits too. The host opens the model, and
closes it on the loop that it ran on.

All of its state is in the store after every call. So to pick a conversation up in another process, make a `Watcher`
with the same space and id. That costs no read, and a conversation that has no work under way can just be dropped.

A model's failure or a spent budget never reaches the host as an exception. It is logged, and kept in `watcher.failure`.
A failure of the store is raised. For one cap over all conversations, pass a `metered` model.

The keyword settings are the fields of `WatcherSpec`, and None leaves one as the scaffold has it. Lessons are read from
`space`. The watcher's own files are in the space `watcher_space(space.name)`, under `watcher.folder`, where they stay
out of the agent's searches. `watcher.decisions()` reads its log, and `watcher.step` counts the agent's turns.
"""

from memknack.roles.background import in_background
from memknack.roles.watcher.files import Logged, decisions_beside, watcher_space
from memknack.roles.watcher.reminder import Reminder
from memknack.roles.watcher.watcher import Watcher

__all__ = ["Logged", "Reminder", "Watcher", "decisions_beside", "in_background", "watcher_space"]
