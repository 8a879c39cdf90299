"""The fuzzer itself: its first cases pass, and it can tell a fault."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import pathlib, signal, sys, tempfile, warnings
sys.path.insert(0, sys.argv[1])
import fuzz

def hangs(dice, folder):
    while True:
        pass

def outcomes(target, count):
    for case in range(count):
        yield fuzz.attempt(target, 0, case, pathlib.Path(tempfile.mkdtemp(dir=".")))[0]

signal.signal(signal.SIGPROF, fuzz.on_alarm)
fuzz.HANG_SECONDS = 60
for target in fuzz.TARGETS:
    found = set(outcomes(target, 12))
    assert "accepted" in found and "faults" not in found, target
fuzz.HANG_SECONDS = 0.05
fuzz.TARGETS |= {"hangs": hangs, "raises": lambda dice, folder: {}["key"]}
fuzz.TARGETS["warns"] = lambda dice, folder: warnings.warn("on the user's terminal")
assert [*outcomes("hangs", 1), *outcomes("raises", 1), *outcomes("warns", 1)] == ["faults"] * 3
"""


def test_the_fuzzer_reaches_each_target_and_tells_a_fault(tmp_path):
    arguments = [sys.executable, "-c", PROGRAM, Path(__file__).parents[1] / "benchmarks"]
    ran = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
