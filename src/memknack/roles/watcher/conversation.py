"""A watched conversation in the store. Each method is one short transaction, and none waits for a model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, pairwise

from memknack.episodes.transcripts import Turn
from memknack.memory import Author, Space
from memknack.models import estimated_tokens
from memknack.roles.bank import BANK_FILE, Bank, Lesson
from memknack.roles.watcher import conditions, reading, rules
from memknack.roles.watcher import progress as stored
from memknack.roles.watcher.files import WATCHER, Files, Logged, Verdict
from memknack.roles.watcher.progress import Progress, Signal
from memknack.roles.watcher.reminder import Reminder, flaw, framed, ill_timed
from memknack.roles.watcher.view import Draft, Edits, Note, Seen, View
from memknack.scaffold import WatcherSpec

STALE_AFTER = 3  # steps, for a reminder that was written in the background
_PRINTS = 64
_LESSON_CHARS = 300


class Watched:
    def __init__(self, space: Space, conversation: str, spec: WatcherSpec, by_rules: bool, episode: str | None) -> None:
        self.files = Files(space, conversation)
        self._space = space
        self._spec = spec
        self._keeps_by_rules = by_rules and spec.mode != "advice"
        self._episode = episode
        self._step = 0
        self._bank = Bank(space, lambda: Author(WATCHER, "agent", self._episode, self._step))

    def progress(self) -> Progress:
        return stored.load(self._space.store, self.files.space.name, self.files.folder)

    @contextmanager
    def changing(self) -> Iterator[Progress]:
        with self._space.store.transaction():
            progress = self.progress()
            yield progress
            stored.save(self._space.store, self.files.space.name, self.files.folder, progress)

    def see(self, turns: Iterable[Turn], progress: Progress) -> None:
        joined = None
        for turn, following in pairwise(chain(map(reading.as_meant, turns), [None])):
            if joined or turn is None:
                joined = None
            else:
                joined = reading.with_written_calls(turn, following)
                self._see(joined or turn, progress)

    def follow(self, turns: Sequence[Turn], progress: Progress) -> None:
        """The list may have grown, slid, been rewound to an earlier turn, or had its start replaced by a summary."""
        if turns and turns[-1].calls and all(call.result is None for call in turns[-1].calls):
            turns = turns[:-1]
        known, start = progress.prints, progress.followed
        if start and not (start <= len(turns) and _prints(turns[max(start - 2, 0) : start]) == known[-2:]):
            prints = _prints(turns)
            pairs = set(pairwise(known))
            start = max((place + 2 for place, pair in enumerate(pairwise(prints)) if pair in pairs), default=0)
            if not any(turn.source == "agent" for turn in turns[:start]):
                start = next((place for place, mark in enumerate(prints) if mark not in known), len(turns))
                self.compacted(progress)
            elif prints[start - 1] == known[-1] and 2 * start <= progress.followed:
                self.compacted(progress, sum(turn.source == "agent" for turn in turns[:start]))
            known = prints[:start]
        self.see(turns[start:], progress)
        progress.followed, progress.prints = len(turns), [*known, *_prints(turns[start:][-_PRINTS:])][-_PRINTS:]

    def compacted(self, progress: Progress, steps_left: int = 0) -> None:
        progress.lost_before = progress.step - steps_left
        progress.lost_through = progress.lost_through if steps_left else progress.latest
        progress.said, progress.spoke_at, progress.undecided = {}, None, True
        progress.signal("compaction")

    def view(self, progress: Progress, signals: Sequence[Signal] = (), lessons: Sequence[Note] | None = ()) -> View:
        """With `lessons` as None, those that fit the last step are recalled."""
        files = self.files
        view = View(
            *(self._spec, progress.step, files.card("task"), files.card("instructions"), files.card("status")),
            *(files.turns(progress), tuple(files.notes()), tuple(signals)),
            said=dict(progress.said),
            spoke_at=progress.spoke_at,
            lost_before=progress.lost_before,
            times=dict(progress.results),
        )
        if lessons is None:
            self._step, wanted = progress.step, self._spec.lessons * (self._spec.mode != "advice")
            lessons = list(map(_as_note, self._bank.recall(view.latest, limit=wanted))) if wanted else []
        return replace(view, notes=(*view.notes, *lessons))

    def view_after(self, turn: Turn) -> View:
        """As things would stand after this turn of the agent, less earlier turns and lessons. It saves nothing."""
        progress = self.progress()
        for attempt in reading.attempts(turn):
            progress.notice(attempt)
        return View(
            self._spec,
            progress.step + 1,
            turns=(Seen(progress.step, "\n".join(reading.lines(turn))),),
            notes=() if progress.signals else tuple(self.files.notes()),
            signals=tuple(progress.signals),
            said=progress.said,
            spoke_at=progress.spoke_at,
            lost_before=progress.lost_before,
            times=progress.results,
        )

    def hold(self, draft: Draft, view: View, progress: Progress) -> None:
        """Keeps a model's draft until the host next asks."""
        progress.draft = self.files.log(
            Logged(view.step, "drafted", draft.why, draft.text, draft.cites), self._live(draft, view)
        )
        progress.draft_ids = [view.by_key[key].id for key in draft.cites]
        progress.draft_urgent = view.signal("repeated failure") is not None

    def send_held(self, progress: Progress) -> Reminder | None:
        """Steps may have passed since it was written, so it is checked again."""
        held, progress.draft = self.files.logged(progress.draft), 0
        if held is None:
            self.files.log(Logged(progress.step, "withheld", "the draft was deleted or forgotten"))
            return None
        draft = Draft(held.text, held.cites, held.why)
        cited = dict(zip(held.cites, progress.draft_ids, strict=False))
        view = self.view(progress, lessons=self._lessons([id for key, id in cited.items() if key[0] == "l"]))
        problem = ""
        if progress.step - held.step > STALE_AFTER:
            problem = f"it was written for step {held.step}"
        elif changed := [key for key, id in cited.items() if key in view.by_key and view.by_key[key].id != id]:
            problem = f"{changed[0]} has changed since it was written"
        return self.send(draft, view, progress, progress.draft_urgent, problem)

    def send(self, draft: Draft, view: View, progress: Progress, urgent: bool, problem: str = "") -> Reminder | None:
        sources = self._live(draft, view)
        if problem := problem or flaw(draft, view) or ill_timed(draft, view, urgent):
            self.files.log(Logged(view.step, "withheld", problem, draft.text, draft.cites), sources)
            return None
        reminder = framed(draft, view)
        verdict: Verdict = "logged" if self._spec.log_only else "sent"
        tokens = estimated_tokens(reminder.text)
        self.files.log(Logged(view.step, verdict, draft.why, reminder.note, draft.cites, tokens), sources)
        # Also when it is only logged, so that the log shows what sending would have done.
        if view.quiet_mode:
            progress.latest = self.files.add_turn(f"reminder: {reminder.note}", view.step, sources)
        progress.spoke_at = view.step
        progress.said = {k: s for k, s in progress.said.items() if k not in draft.cites} | dict.fromkeys(
            draft.cites, view.step
        )
        stored.trim(progress.said)
        return None if self._spec.log_only else reminder

    def _see(self, turn: Turn, progress: Progress) -> None:
        step, files = progress.step, self.files
        notes = conditions.stated(turn, step)
        if turn.source == "user" and not files.card("task"):
            files.set_card("task", turn.text, step)
        elif turn.source == "user" and (notes or conditions.wishes(turn)):
            progress.signal("requirement")
        if turn.source == "system" and not step:
            files.set_card("instructions", f"{files.card('instructions')} {turn.text}", step)
        elif text := "\n".join(reading.lines(turn)):
            progress.latest = files.add_turn(text, step)
        if self._keeps_by_rules and notes:
            files.apply(Edits(tuple(notes)), progress)
        for attempt in reading.attempts(turn):
            outdated = progress.notice(attempt)
            if self._keeps_by_rules:
                files.apply(Edits((rules.as_note(attempt, step),), tuple(outdated)), progress)
        progress.step += turn.source == "agent"
        progress.undecided = True

    def _live(self, draft: Draft, view: View) -> list[int]:
        notes = (view.by_key[key] for key in draft.cites if key in view.by_key)
        return [note.id for note in notes if note.kind != "lesson"]

    def _lessons(self, ids: Sequence[int]) -> list[Note]:
        live = (entry for entry in self._space.lookup(ids).values() if entry.path == BANK_FILE and not entry.removed)
        return [_as_note(replace(Lesson.parse(entry.text), id=entry.id)) for entry in live]


def _prints(turns: Iterable[Turn]) -> list[str]:
    return list(map(reading.fingerprint, turns))


def _as_note(lesson: Lesson) -> Note:
    text = replace(lesson, support=0, episodes=(), values={}).text().replace("\n", " / ")
    return Note(f"l{lesson.id}", "lesson", reading.cut(text, _LESSON_CHARS), id=lesson.id)
