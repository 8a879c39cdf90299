"""Rule-made examples, for a warm start: the rules' consolidation, said as calls through the real role."""

from collections.abc import Iterator, Sequence

from memknack.learn.training.rewarded import Reciter
from memknack.learn.training.tuning import Example
from memknack.models import Message, ToolCall, format_call
from memknack.roles.bank import Lesson
from memknack.roles.dreamer import Region, consolidate_by_model, consolidate_by_rules
from memknack.scaffold import Scaffold


async def rule_made(regions: Sequence[Region], scaffold: Scaffold) -> list[Example]:
    """One for each region, unless the role would refuse a call, such as for a lesson that is too long."""
    examples = []
    for region in regions:
        replies = list(_replies(region))
        reciter = Reciter(*replies) if scaffold.spec.bank.dream_turns > 1 else Reciter("\n".join(replies))
        done = await consolidate_by_model(reciter, region, scaffold)
        if not (done.problem or done.slips):
            last = done.decisions[-1]
            messages = (*last.request.messages, Message("assistant", last.reply.message.text))
            targets = tuple(place for place, message in enumerate(messages) if message.role == "assistant")
            examples.append(Example(messages, targets))
    return examples


def _replies(region: Region) -> Iterator[str]:
    """The new lessons, if there are any. Then, once they are accepted, the end."""
    numbers = {lesson.id: number for number, lesson in enumerate(region.lessons, 1)}
    texts: dict[tuple[int, ...], str] = {(lesson.id,): lesson.text() for lesson in region.lessons}
    calls, keep = [], []
    for lesson in consolidate_by_rules(region):
        sources = sorted(numbers[id] for id in lesson.sources)
        if texts.get(lesson.sources) == lesson.text():
            keep += sources
        else:
            calls.append(_synthesize(lesson, sources))
    if calls:
        yield "\n".join(map(format_call, calls))
    yield format_call(ToolCall("finish", {"keep": sorted(keep)} if keep else {}))


def _synthesize(lesson: Lesson, sources: list[int]) -> ToolCall:
    """The tool has no field for the values that a slot took, so those are left out."""
    lists = {name: list(texts) for name, texts in (("details", lesson.details), ("steps", lesson.steps)) if texts}
    heading = {"sources": sources, "kind": lesson.kind, "name": lesson.name, "summary": lesson.summary}
    return ToolCall("synthesize", heading | lists)
