"""The loop: collect, curate, train, judge. Then the held-out test, with its controls."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from memknack.learn.compare import usual_episodes
from memknack.learn.gate import gate
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.training.arms import Arms, Played
from memknack.learn.training.chats import write_examples
from memknack.learn.training.outcome import Outcome
from memknack.learn.training.session import Training
from memknack.learn.training.specialist import dataset
from memknack.learn.training.specialist.advice import open_advisers
from memknack.learn.training.specialist.choices import Attempt, Brief
from memknack.learn.training.specialist.collection import Source, screen
from memknack.learn.training.specialist.ledger import Chosen, Ledger
from memknack.learn.training.specialist.rules import default_proposal
from memknack.learn.training.specialist.sources import note_checks, recorded, roles_to_train
from memknack.learn.training.trainers import DataWritten
from memknack.learn.training.tuning import Recipe, TrainingError, amend_card, read_curve, sft
from memknack.scaffold import load_scaffold
from memknack.tasks.players import REFERENCE
from memknack.tasks.seeds import Purpose


def train(training: Training) -> Outcome:
    with closing(Arms(training.runner)) as arms:
        rounds = _Rounds(training, arms)
        while len(rounds.ledger.attempts) < rounds.planned:
            rounds.attempt()
        return rounds.test()


class _Rounds:
    def __init__(self, training: Training, arms: Arms) -> None:
        self._training, self._arms = training, arms
        self._settings, self._folder = training.settings, training.folder
        self._suite, self._progress = training.runner.suite, training.runner.progress
        self._scaffold = load_scaffold(self._settings.scaffold or ("short" if self._suite.name == "maze" else "v0"))
        training.check_playable(self._scaffold)
        self._roles = roles_to_train(self._settings.role, self._scaffold)
        self._held_out = self._settings.episodes or usual_episodes(training.runner)
        self.planned = self._settings.rounds or 1
        self.ledger = Ledger.read(self._folder)

    def attempt(self) -> None:
        ledger = self.ledger
        number, start = len(ledger.attempts) + 1, ledger.best
        place = self._folder / "rounds" / str(number)
        source = self._collect(number, start)
        chosen = ledger.chosen or self._curate(source, place)
        kinds, data = dict(chosen.kept), place / "data.jsonl"
        assembled = dataset.assemble(source, kinds)
        if not data.exists():
            write_examples(data, (assembled[each] for each, _ in chosen.kept if each in assembled))
        examples = dataset.read_examples(data, assembled)
        counts = Counter(kinds[reference] for reference, _ in examples)
        listed = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        self._progress.say(f"Round {number}: {len(examples)} examples ({listed}), in {data}")
        if self._training.data_only:
            raise DataWritten(str(data))
        self._arms.close()  # training needs the room that its model takes
        recipe = self._settings.recipe(chosen.proposal.recipe)  # a resumed run may fit it to another machine
        adapter = place / "adapter"
        sft(
            self._settings.base,
            [each for _, each in examples],
            recipe,
            adapter,
            self._adapter(start),
            progress=self._progress.show,
        )
        pairs = self._to_judge(number)
        before = self._play(f"Round {number}, gate", start, pairs).arm()
        is_tested = not start and number == self.planned  # whatever its verdict
        after = self._play(f"Round {number}, gate", number, pairs, self._to_test() if is_tested else ()).arm()
        verdict, curve = gate(before.scores, after.scores), read_curve(adapter)
        seeds = {"collected": None if self._is_given(start) else _span(self._to_collect(number)), "gate": _span(pairs)}
        amend_card(adapter, scaffold=self._scaffold.id, seeds=seeds, result={"gate": verdict.reason})
        ledger.attempts.append(
            Attempt(
                round=number,
                start=start,
                proposal=chosen.proposal,
                examples=counts,
                rejected=chosen.rejected,
                loss=(curve[0]["loss"], curve[-1]["loss"]),
                verdict=verdict,
                before=before.measures,
                after=after.measures,
            )
        )
        ledger.proposal = ledger.chosen = None
        ledger.write(self._folder)
        self._progress.say(f"Round {number} is {'' if verdict.accepted else 'not '}accepted: {verdict.reason}.")

    def test(self) -> Outcome:
        """The only use of the held-out episodes."""
        attempt = self.ledger.attempts[(self.ledger.best or len(self.ledger.attempts)) - 1]
        held_out, runner = self._to_test(), self._training.runner
        trained = self._play("Held-out test", attempt.round, held_out).arm(f"the adapter of round {attempt.round}")
        untrained = self._play("Held-out test", 0, held_out).arm("the same two models, with no training")
        arms = {"untrained": untrained, "trained": trained}
        alone = "scripted notes" if runner.setup.model == REFERENCE else "the frozen model keeps its own notes"
        controls = {"alone": (self._scaffold, alone)} if self._suite.subtasks else {}
        for name, (scaffold, about) in (controls | {"none": (load_scaffold("none"), "no memory")}).items():
            place = self._folder / "arms" / name
            arms[name] = self._arms.play(f"Held-out test, {about}", place, None, scaffold, held_out).arm(about)
        gap = arms["alone"].score.mean - untrained.score.mean if "alone" in arms else 0
        adapter = self._publish(attempt, held_out)
        details = {
            "gap_closed": (trained.score.mean - untrained.score.mean) / gap if gap > 0 else None,
            "scaffold": self._scaffold.id,
            "rounds": TypeAdapter(list[Attempt]).dump_python(self.ledger.attempts, mode="json"),
        }
        notes = [f"Played by {runner.played_by}, at temperature {runner.setup.options.temperature:g}.", *runner.notes]
        return Outcome(held_out=arms, verdict=attempt.verdict, adapter=adapter, notes=notes, details=details)

    def _collect(self, number: int, start: int) -> Source:
        checks = note_checks(self._suite)
        if self._is_given(start):
            return Source(recorded(self._settings.sources), self._roles, None, checks)
        later = [*self._to_judge(1), *self._to_test()] if number == 1 and not self._training.data_only else []
        played = self._play(f"Round {number}, collecting", start, self._to_collect(number), later)
        return Source({"": played.traces}, self._roles, self._settings.model_name(self._adapter(start)), checks)

    def _curate(self, source: Source, place: Path) -> Chosen:
        ledger, total = self.ledger, sum(len(traces.names) for traces in source.traces.values())
        screened = screen(source, lambda done: self._progress.show("Reading episodes", done, total))
        candidates = screened.candidates
        with open_advisers(self._training, screened.checked) as (curator, reviewer):
            if ledger.proposal is None:
                default = default_proposal(candidates, ledger.attempts, self._settings.recipe(Recipe()))
                brief = Brief(
                    task=self._suite.name,
                    base=self._settings.base,
                    ledger=ledger.attempts,
                    candidates=candidates,
                    default=default,
                )
                proposal = reviewer.propose(brief) if candidates else default
                ledger.proposal = replace(proposal, recipe=self._settings.recipe(proposal.recipe))
                ledger.write(self._folder)
            selection = curator.select(candidates, ledger.proposal.guidance, ledger.proposal.examples)
        selection = dataset.balance(candidates, selection, ledger.proposal.examples)
        rejected = screened.barred | dict(selection.rejected)
        place.mkdir(parents=True, exist_ok=True)
        dataset.write_rejected(place / "rejected.jsonl", rejected)
        if not selection.kept:
            ledger.proposal = None
            ledger.write(self._folder)
            raise TrainingError(
                f"No decision was selected, so there is nothing to train on: {dataset.explain_empty(rejected)}. "
                f"Each is listed in {place / 'rejected.jsonl'}. Collect more episodes, or make the prompt easier."
            )
        kinds = {each.reference: each.kind for each in candidates}
        kept = [(reference, kinds[reference]) for reference in selection.kept]
        ledger.chosen = Chosen(ledger.proposal, kept, dict(Counter(rejected.values()).most_common()))
        ledger.write(self._folder)
        return ledger.chosen

    def _publish(self, attempt: Attempt, held_out: Sequence[Case]) -> Path:
        """Only an adapter that has passed the gate stands at the top of the run's folder."""
        adapter = self._folder / "rounds" / str(attempt.round) / "adapter"
        amend_card(adapter, seeds={**amend_card(adapter).seeds, "held out": _span(held_out)})
        if not attempt.verdict.accepted:
            return adapter
        return shutil.copytree(adapter, self._folder / "adapter", dirs_exist_ok=True)

    def _is_given(self, start: int) -> bool:
        """The user's episodes serve until an adapter is accepted, which then plays its own."""
        return bool(self._settings.sources) and not start

    def _to_collect(self, number: int) -> list[Case]:
        return self._cases("review", self._settings.collect or math.ceil(self._held_out / 2), number)

    def _to_judge(self, number: int) -> list[Case]:
        return self._cases("gate", self._settings.gate_episodes or math.ceil(self._held_out / 2), number)

    def _to_test(self) -> list[Case]:
        return self._cases("held-out", self._held_out, 1)

    def _cases(self, purpose: Purpose, count: int, number: int) -> list[Case]:
        return fresh_cases(self._suite, purpose, f"train {self._settings.seed}", count, number - 1)

    def _adapter(self, number: int) -> Path | None:
        return self._folder / "rounds" / str(number) / "adapter" if number else self._settings.start

    def _play(self, label: str, number: int, chosen: Sequence[Case], later: Sequence[Case] = ()) -> Played:
        """A batch costs little more full than half empty, so spare places go to cases that are needed `later`."""
        name = f"round-{number}" if number else "untrained"
        specialist = self._settings.model_name(self._adapter(number))
        play = partial(self._arms.play, f"{label}, {name}", self._folder / "arms" / name, specialist, self._scaffold)
        if spare := later[: max(self._arms.concurrency - len(chosen), 0)]:
            play([*chosen, *spare])
        return play(chosen)


def _span(chosen: Sequence[Case]) -> list[int]:
    return [chosen[0].seed, chosen[-1].seed]
