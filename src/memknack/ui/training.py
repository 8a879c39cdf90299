"""What `train` shows in the terminal."""

from collections.abc import Iterator

from memknack.learn.training.outcome import Outcome
from memknack.learn.training.session import Settings
from memknack.ui import wording
from memknack.ui.table import table_lines


def training_lines(settings: Settings, outcome: Outcome) -> Iterator[str]:
    arms, verdict = outcome.held_out, outcome.verdict
    rows = [
        (f"{name}: {arm.about}" if arm.about else name, str(arm.score.n), wording.figure(arm.score))
        for name, arm in arms.items()
    ]
    yield from table_lines(["Held out", "n", "Score (95% interval)"], rows)
    pair = ("untrained", "trained")
    if measures := arms["trained"].measures:
        cells = [[wording.measure(name, arms[arm].measures.get(name)) for arm in pair] for name in measures]
        yield from table_lines(["Measure", *pair], [(before[0], before[1], after[1]) for before, after in cells])
    yield f"Trained less untrained: {wording.figure(outcome.gain, '+.1f')} points, p = {outcome.p_value:.2g}."
    if (share := outcome.details.get("gap_closed")) is not None:
        yield f"That is {share:.0%} of the gap between untrained and alone."
    yield f"The gate {'accepted' if verdict.accepted else 'did not accept'} the adapter: {verdict.reason}."
    yield from (*outcome.notes, "", f"The trained model: {settings.model_name(outcome.adapter)}")
