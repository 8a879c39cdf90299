"""Fuzzes the operation parser, the roles, the transcript readers and the scaffold loader, as the commands call them.

Run: python benchmarks/fuzz.py [TARGET...] [--seconds 180] [--seed 0]

A case is a valid sample with a few mutations, drawn from the target, the seed and the case's number. It is a fault if
it hangs, warns, or raises anything but an error that the command line prints as a message. Exits with 1 after a fault.
"""

import argparse
import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from fuzz_targets import TARGETS

from memknack.errors import MemknackError

HANG_SECONDS = 5.0  # of CPU, so that a busy machine makes no fault
BLOCKED_SECONDS = 120.0  # by the clock


class Hang(BaseException):
    """No `except Exception` in the product can swallow it."""


def on_alarm(*_: object) -> None:
    raise Hang


def attempt(target: str, seed: int, case: int, folder: Path) -> tuple[str, BaseException | None]:
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    signal.setitimer(signal.ITIMER_REAL, BLOCKED_SECONDS)
    try:
        with warnings.catch_warnings(record=True) as warned:
            accepted = False
            with suppress(MemknackError):
                accepted = TARGETS[target](random.Random(f"{target} {seed} {case}"), folder)
        if warned:
            raise AssertionError(f"it warned: {warned[0].message}")
        return "accepted" if accepted else "refused", None
    except (Exception, Hang) as error:
        return "faults", error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


def fuzz(target: str, seed: int, seconds: float) -> int:
    outcomes: Counter[str] = Counter()
    places: set[tuple[type, str, int | None]] = set()
    started, slowest = time.process_time(), 0.0
    for case in itertools.count():
        if (before := time.process_time()) - started >= seconds:
            break
        with tempfile.TemporaryDirectory() as folder:
            outcome, error = attempt(target, seed, case, Path(folder))
        outcomes[outcome] += 1
        slowest = max(slowest, time.process_time() - before)
        if error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next((each for each in reversed(frames) if f"{os.sep}memknack{os.sep}" in each.filename), frames[-1])
            if (place := (type(error), last.filename, last.lineno)) not in places:
                places.add(place)
                print(f"{error!r:.200} at {last.filename}:{last.lineno}", flush=True)
                print(f"  python benchmarks/fuzz.py {target} --seed {seed} --case {case}", flush=True)
    counts = ", ".join(f"{outcomes[name]:,} {name}" for name in ("accepted", "refused", "faults"))
    print(f"{target}: {outcomes.total():,} cases in {seconds:g} CPU-seconds; {counts}; slowest {slowest:.2f} s")
    return outcomes["faults"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=180, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run this one alone, keep its files, and show its traceback")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)!r}")
    for alarm in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(alarm, on_alarm)
    if given.case is None:
        sys.exit(sum(fuzz(target, given.seed, given.seconds) for target in given.targets or TARGETS) > 0)
    for target in given.targets or TARGETS:
        folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
        outcome, error = attempt(target, given.seed, given.case, folder)
        print(f"{target}: {outcome}. Its files are in {folder}")
        if error:
            raise error


if __name__ == "__main__":
    main()
