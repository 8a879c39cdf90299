"""What withholding memory has shown, in words."""

import math
from collections.abc import Iterator

from memknack.learn.effect import Effect, Group
from memknack.learn.stats import Z_95
from memknack.ui.entries import counted
from memknack.ui.wording import figure


def effect_lines(effect: Effect, place: str = "") -> Iterator[str]:
    given, withheld, gain = effect.with_memory, effect.withheld, effect.gain
    if not (_size(given) or _size(withheld)):
        yield "No conversation has been part of a draw. Give `serve` or `install` --withhold 0.5, and report outcomes."
        yield "To test an agent that you can run again, use `memknack compare`."
        return
    yield f"With memory  {_scored(given)}"
    yield f"Withheld     {_scored(withheld)}"
    if gain is None or gain.low is None or gain.high is None:
        yield f"Each group needs an outcome. Report one with: memknack outcome EPISODE SCORE{place}"
    else:
        verdict = "Memory helps" if gain.low > 0 else "Memory harms" if gain.high < 0 else "No clear difference yet"
        yield f"{verdict}: {figure(gain, '+.1f')} points, with a 95% interval."
    if _reported_unevenly(given, withheld):
        yield "warning: one group lacks more outcomes than the other, which can bend the result. Report failures too."
    if effect.not_drawn:
        yield f"Left out: {counted(effect.not_drawn, 'conversation')} that no draw decided."


def _size(group: Group) -> int:
    return group.unreported + (group.score.n if group.score else 0)


def _scored(group: Group) -> str:
    scored = f"{figure(group.score)} over {counted(group.score.n, 'conversation')}" if group.score else "no outcome"
    return scored + f"; {group.unreported:,} with no outcome" * bool(group.unreported and group.score)


def _reported_unevenly(one: Group, other: Group) -> bool:
    if not (_size(one) and _size(other)):
        return False
    overall = (one.unreported + other.unreported) / (_size(one) + _size(other))
    stderr = math.sqrt(overall * (1 - overall) * (1 / _size(one) + 1 / _size(other)))
    return abs(one.unreported / _size(one) - other.unreported / _size(other)) > Z_95 * stderr
