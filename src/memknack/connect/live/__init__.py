"""Conversations that another program is having: recorded as episodes, watched, and at random left without memory.

A host, such as the proxy or a coding agent's hooks, needs one `Conversations`, and says what is new in each:

    with Conversations(store) as conversations:     # or (store, model, scaffold, withhold=0.2, log_only=True, ...)
        talk = conversations.get("any key", space="default", host="claude-code")    # no I/O; `talk.episode` is its id
        reminder = talk.observe(new_turns)          # or `await talk.aobserve(...)`: the watcher's Reminder, or None
        talk.observe(new_turns, speak=False)        # where nothing can reach the agent; what is due then waits
        talk.observe([], compacted=True)            # the agent has lost its earlier turns
        talk.show(lambda space, author: "text")     # other memory for the agent; "" if it is withheld
        talk.replied(turn)                          # optional: a reply whose calls have no results yet
        talk.end()                                  # optional, since silence ends it too; a Future
        conversations.report(space, talk.episode, score)    # its outcome, which ends it as well; a Future

Turns are those of `episodes.transcripts`. Give an agent's turn with its calls' results, or follow it, or a `replied`
turn, with `joining.Result`s. A `replied` turn is replaced if the next news begins with an agent's turn. A `token` names
one piece of news, so that sending it twice in a row counts once.

The same key and space are the same episode, in any process and after it has ended. Give a session's agents a key each
and the session as `family`: memory is withheld from a whole family or from none of it, and it counts as one trial.

All store work, and the watcher's model, run in order on one thread that `Conversations` owns. So the methods can be
called from any thread or event loop. `observe` and `show` never raise, and wait at most `patience` seconds: a failure
is logged and kept in `conversations.failure`, and the agent carries on. Closing waits for the work under way, closes
the model but not the store, and ends the episodes, unless `close(end=False)`. A `Learner` then writes their lessons.
This package needs no extra.
"""

from memknack.connect.live.conversations import Conversation, Conversations
from memknack.connect.live.learning import Learner
from memknack.connect.live.outcomes import episode_id, report_outcome

__all__ = ["Conversation", "Conversations", "Learner", "episode_id", "report_outcome"]
