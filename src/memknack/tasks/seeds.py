"""Seeds come in bands, one for each purpose, so that what is learned from never meets what judges it."""

from typing import Literal, get_args

Purpose = Literal["review", "gate", "held-out"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)
BAND = 100_000_000  # `run` takes its seeds as given, from the band below all of these


def first_seed(purpose: Purpose) -> int:
    return (PURPOSES.index(purpose) + 1) * BAND


def purpose_of(seed: int) -> Purpose | None:
    return next((purpose for purpose in PURPOSES if 0 <= seed - first_seed(purpose) < BAND), None)
