"""Writes each episode's lessons to the bank once, however many processes try."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

from memknack.episodes import EpisodeReader
from memknack.episodes.transcripts import Transcript, Turn, read_episode
from memknack.episodes.transcripts.turns import Lazy
from memknack.errors import MemknackError
from memknack.memory import Author, AwaitingApproval, NearDuplicate, Space
from memknack.models import Model
from memknack.roles.bank import BANK_FILE, Bank, Lesson
from memknack.roles.bank.ledger import Ledger
from memknack.roles.bank.stored import WRITER
from memknack.roles.loop import Record
from memknack.roles.record import OwnRecord
from memknack.roles.writer.role import lessons_by_model
from memknack.roles.writer.rules import lessons_by_rules
from memknack.scaffold import Scaffold, bank_spec


async def draft_lessons(
    space: Space,
    episode: str,
    model: Model | None = None,
    scaffold: Scaffold | None = None,
    record: Record | None = None,
) -> list[Lesson]:
    """The lessons of what the writer has not yet read of the episode. Nothing is saved."""
    transcript = _after(read_episode(space.store, episode), Ledger(space).steps_read(episode) - 1)
    if model is None:
        return lessons_by_rules(transcript, episode, bank_spec(scaffold).success)
    return await lessons_by_model(model, transcript, episode, scaffold, record)


async def write_lessons(
    bank: Bank, episode: str, model: Model | None = None, scaffold: Scaffold | None = None
) -> list[Lesson]:
    """Returns the lessons that were added. One that waits for a user's approval has the id 0."""
    space, ledger = bank.space, Ledger(bank.space)
    reader, before = EpisodeReader(space.store, episode), ledger.steps_read(episode)
    if reader.info.status == "running":
        raise MemknackError(f"the episode {episode} is still running; lessons are written once it has ended")
    if before >= reader.step_count:
        return []
    bank.require_log()  # before a model is paid
    # The rules make no calls, so the log's event is all the record that they need.
    with OwnRecord(space, WRITER, model, scaffold, about=episode) if model else nullcontext() as record:
        lessons = await draft_lessons(space, episode, model, scaffold, record)
    # A lesson quotes tools' output, or was written by a model that read it.
    author = Author(WRITER, "untrusted")
    with space.store.transaction():
        if ledger.steps_read(episode) != before:
            return []
        ledger.note_read(episode, reader.step_count)
        if lessons:
            bank.create()
        added = []
        for lesson in lessons:
            try:
                event = space.append(BANK_FILE, lesson.text(), author=author)
            except AwaitingApproval:
                added.append(lesson)
            except NearDuplicate:  # the user's policy wants no second one
                continue
            else:
                added += [replace(lesson, id=id) for id in event.added[:1]]
    return added


def _after(transcript: Transcript, steps: int) -> Transcript:
    def turns() -> Iterator[Turn]:
        passed = 0
        for turn in transcript.turns:
            if passed >= steps:
                yield turn
            passed += turn.source == "agent"

    return replace(transcript, turns=Lazy(turns)) if steps > 0 else transcript
