"""The writer as a model: one call after each episode, and another only to mend a malformed lesson."""

from dataclasses import replace

from memknack.episodes.transcripts import Transcript
from memknack.errors import MemknackError
from memknack.models import Model, ToolCall, frame
from memknack.roles.bank import Lesson
from memknack.roles.bank.excerpt import excerpt, outcome
from memknack.roles.bank.lesson_tool import lesson_from, lesson_tool
from memknack.roles.bank.slots import one_line
from memknack.roles.bank.stored import WRITER
from memknack.roles.loop import Conversation, Exchange, Record, Role, text_tool
from memknack.scaffold import Scaffold, bank_spec, prompt_for

MAX_LESSONS = 8
_TASK_CHARS = 2000


class WriterFailed(MemknackError):
    """The model answered, but with nothing that can be used. The episode stays unwritten."""


class _Writer(Role):
    name = WRITER
    tools = (
        lesson_tool("add_lesson", "Add one lesson to the bank."),
        text_tool("done", "Say that the episode teaches nothing, or nothing more.", {}),
    )
    turns = 3
    reminder = "Call add_lesson for each lesson, or done if there is none."

    def __init__(self) -> None:
        self.lessons: dict[str, Lesson] = {}

    def answer(self, call: ToolCall) -> str:
        if call.name == "done":
            return "Noted."
        if len(self.lessons) >= MAX_LESSONS:
            return f"Not added: an episode may give {MAX_LESSONS} lessons."
        lesson = lesson_from(call.arguments)
        self.lessons[lesson.name] = lesson
        return "Added."

    def stops(self, exchange: Exchange) -> bool:
        return exchange.sound or exchange.truncated


async def lessons_by_model(
    model: Model,
    transcript: Transcript,
    episode: str = "",
    scaffold: Scaffold | None = None,
    record: Record | None = None,
    seed: int = 0,
) -> list[Lesson]:
    spec = bank_spec(scaffold)
    variables = {
        "task": frame("task", one_line(transcript.task, _TASK_CHARS)),
        "outcome": outcome(transcript, spec.success),
        "transcript": frame("past", excerpt(transcript, spec.episode_tokens)),
    }
    writer = _Writer()
    *_, last = await Conversation(*prompt_for(WRITER, scaffold).render(variables), record, seed=seed).run(model, writer)
    if last.truncated:
        raise WriterFailed("the writer's reply was cut off by the output limit")
    if not (last.sound or writer.lessons):
        raise WriterFailed(f"the writer gave no usable lesson in {writer.turns} replies")
    return [replace(lesson, episodes=(episode,) if episode else (), support=1) for lesson in writer.lessons.values()]
