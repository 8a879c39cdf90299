"""The writer: after an episode, it appends lessons to the bank, which it cannot see.

await write_lessons(bank, episode_id)                    # by the rules; once for each episode
await write_lessons(bank, episode_id, model, scaffold)   # by a model
lessons_by_rules(transcript, episode_id)                 # -> list[Lesson], with no store
await lessons_by_model(model, transcript, episode_id)    # the same, by any Model
"""

from memknack.roles.bank.ledger import Ledger
from memknack.roles.writer.role import WriterFailed, lessons_by_model
from memknack.roles.writer.rules import lessons_by_rules
from memknack.roles.writer.writing import draft_lessons, write_lessons

__all__ = ["Ledger", "WriterFailed", "draft_lessons", "lessons_by_model", "lessons_by_rules", "write_lessons"]
