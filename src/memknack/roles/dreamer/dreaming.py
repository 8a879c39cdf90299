"""One dream, from start to end: write what is unwritten, consolidate a region, check the result, and swap it in."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from memknack.episodes.transcripts import read_episode
from memknack.errors import MemknackError
from memknack.memory import Author, NotFound, Refused
from memknack.models import Model
from memknack.roles.bank import BANK_FILE, Bank, Lesson, tokens_of
from memknack.roles.bank.stored import DREAMER, WRITER
from memknack.roles.dreamer.parts import MAX_FAILURES_IN_A_ROW, InParts, Progress
from memknack.roles.dreamer.region import Use, select
from memknack.roles.dreamer.rules import consolidate_by_rules
from memknack.roles.dreamer.values import LostValue, lost_values
from memknack.roles.writer import Ledger, WriterFailed, draft_lessons, write_lessons
from memknack.scaffold import Scaffold, bank_spec

_AT_ONCE = 6  # calls to the writer


@dataclass(frozen=True, slots=True)
class Dream:
    before: tuple[Lesson, ...]  # the whole bank, once the writer has caught up
    removed: tuple[Lesson, ...] = ()  # the region
    added: tuple[Lesson, ...] = ()  # what replaces it
    episodes: int = 0  # how many the writer read first
    lost: tuple[LostValue, ...] = ()
    problems: tuple[str, ...] = ()  # for each, an episode stays unwritten or lessons stay as they were
    refusal: str = ""  # why a sound proposal was not applied
    position: int | None = None  # of its event in the log, once it is applied
    waiting: int = 0  # lessons that are not in the bank until a user approves them

    @property
    def after(self) -> tuple[Lesson, ...]:
        """The whole bank as proposed. A new lesson has the id 0 until it is applied."""
        gone = {lesson.id for lesson in self.removed}
        return (*(lesson for lesson in self.before if lesson.id not in gone), *self.added)

    @property
    def applied(self) -> bool:
        return self.position is not None

    @property
    def tokens_before(self) -> int:
        return tokens_of(self.before)

    @property
    def tokens_after(self) -> int:
        """Of the proposal, unless it was refused."""
        return tokens_of(self.before if self.refusal else self.after)


Judge = Callable[[Dream], str | Awaitable[str | None] | None]


async def dream(
    bank: Bank,
    model: Model | None = None,
    scaffold: Scaffold | None = None,
    *,
    writer: Model | None = None,
    judge: Judge | None = None,
    dry_run: bool = False,
    everything: bool = False,
    progress: Progress = lambda doing, done, total: None,
) -> Dream:
    """`model` is the dreamer and `writer` the writer; None is the rules. No lock is held while either works."""
    space, spec = bank.space, bank_spec(scaffold)
    problems: list[str] = []
    bank.require_log()
    episodes, drafts = await _catch_up(bank, writer, scaffold, dry_run, problems, progress)
    if not dry_run:
        Ledger(space).claim_dream()
    with space.store.transaction():
        lessons, use = bank.lessons(), Use.of(bank, spec.revisit_after)
    first = max((lesson.id for lesson in lessons), default=0) + 1
    drafts = [replace(lesson, id=id) for id, lesson in enumerate(drafts, first)]
    lessons, use = [*lessons, *drafts], replace(use, new=use.new | {lesson.id for lesson in drafts})
    open_episode = partial(read_episode, space.store)
    region = replace(select(lessons, use, everything), open_episode=open_episode, originals=bank.originals)

    stopped = None
    if model is None:
        removed, added = list(region.lessons), consolidate_by_rules(region)
    else:
        parts = InParts(model, scaffold, None if dry_run else space, progress)
        removed, added = await parts.consolidate(region)
        problems, stopped = problems + parts.problems, parts.stopped
    removed, added = _without_bystanders(removed, added, use)

    done = Dream(tuple(lessons), tuple(removed), tuple(added), episodes, problems=tuple(problems))
    done = replace(done, waiting=sum(event.author.actor == WRITER for event in space.pending()))
    if removed:
        done = replace(done, lost=tuple(lost_values(removed, done.after, use.recalled, open_episode)))
        verdict = judge(done) if judge else None
        if refusal := _reason(await verdict if inspect.isawaitable(verdict) else verdict):
            done = replace(done, refusal=refusal)
        elif not dry_run:
            done = _apply(bank, done)
    if stopped and done.applied:  # what was paid for is kept, and the next dream goes on from there
        raise type(stopped)(f"{stopped} The {len(removed):,} lessons before that were rewritten.") from stopped
    if stopped:
        raise stopped
    return done


def _reason(refusal: object) -> str:
    """A judge that returns True or False may have meant either."""
    if not isinstance(refusal, str | None):
        raise MemknackError(f"a judge returns None to accept a dream, or a text to refuse it; not {refusal!r:.80}")
    return refusal or ""


def _without_bystanders(removed: list[Lesson], added: list[Lesson], use: Use) -> tuple[list[Lesson], list[Lesson]]:
    """A lesson that came along only for comparison, and is unchanged, keeps its entry and so its age."""
    texts: dict[tuple[int, ...], str] = {(lesson.id,): lesson.text() for lesson in removed if not use.is_due(lesson.id)}
    cited = Counter(id for lesson in added for id in lesson.sources)
    same = {new.sources for new in added if texts.get(new.sources) == new.text() and cited[new.sources[0]] == 1}
    return [old for old in removed if (old.id,) not in same], [new for new in added if new.sources not in same]


async def _catch_up(
    bank: Bank, model: Model | None, scaffold: Scaffold | None, dry_run: bool, problems: list[str], progress: Progress
) -> tuple[int, list[Lesson]]:
    """How many episodes were read and, in a dry run, their lessons, which are not saved."""
    episodes = Ledger(bank.space).unwritten()
    drafts: list[Lesson] = []
    read = failures = 0
    write = partial(draft_lessons, bank.space) if dry_run else partial(write_lessons, bank)
    for done in range(0, len(episodes), _AT_ONCE):
        progress("Writing lessons", done, len(episodes))
        if failures >= MAX_FAILURES_IN_A_ROW:
            problems.append(f"the writer failed {failures} times in a row, so {len(episodes) - done} more were left")
            break
        batch = episodes[done : done + _AT_ONCE]
        results = await asyncio.gather(*(write(each, model, scaffold) for each in batch), return_exceptions=True)
        for episode, result in zip(batch, results, strict=True):
            if isinstance(result, WriterFailed):
                problems.append(f"episode {episode} stays unwritten: {result}")
                failures += 1
            elif isinstance(result, BaseException):
                raise result
            else:
                drafts += result if dry_run else ()
                read, failures = read + 1, 0
    return read, drafts


def _apply(bank: Bank, proposed: Dream) -> Dream:
    try:
        event = bank.exchange([lesson.id for lesson in proposed.removed], proposed.added, Author(DREAMER, "agent"))
    except NotFound:
        return replace(proposed, refusal="a lesson of the region was changed or removed meanwhile; dream again")
    except Refused as refusal:
        return replace(proposed, refusal=f"the rules of {BANK_FILE} do not allow it: {refusal}")
    added = (replace(lesson, id=id) for lesson, id in zip(proposed.added, event.added, strict=True))
    return replace(proposed, added=tuple(added), position=event.position)
