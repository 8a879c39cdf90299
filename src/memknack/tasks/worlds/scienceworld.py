"""ScienceWorld: school science experiments in a house of ten rooms, simulated in Java."""

import json
import re
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from memknack.tasks.base import Observation
from memknack.tasks.worlds.commands import Commands
from memknack.tasks.worlds.variations import Split, Variations

# How many each task has. Known here, they let a run be planned without starting Java.
VARIATIONS = {
    **dict.fromkeys(("boil", "melt", "freeze", "change-the-state-of-matter-of"), 30),
    "use-thermometer": 540,
    "measure-melting-point-known-substance": 436,
    "measure-melting-point-unknown-substance": 300,
    **dict.fromkeys(("power-component", "power-component-renewable-vs-nonrenewable-energy"), 20),
    "test-conductivity": 900,
    "test-conductivity-of-unknown-substances": 600,
    **dict.fromkeys(("find-living-thing", "find-non-living-thing", "find-plant", "find-animal"), 300),
    **dict.fromkeys(("grow-plant", "grow-fruit"), 126),
    "chemistry-mix": 32,
    **dict.fromkeys(("chemistry-mix-paint-secondary-color", "chemistry-mix-paint-tertiary-color"), 36),
    **dict.fromkeys(("lifespan-longest-lived", "lifespan-shortest-lived"), 125),
    "lifespan-longest-lived-then-shortest-lived": 125,
    "identify-life-stages-1": 14,
    "identify-life-stages-2": 10,
    "inclined-plane-determine-angle": 168,
    "inclined-plane-friction-named-surfaces": 1386,
    "inclined-plane-friction-unnamed-surfaces": 162,
    "mendelian-genetics-known-plant": 120,
    "mendelian-genetics-unknown-plant": 480,
}
_ROOMS = (
    *("art studio", "bathroom", "bedroom", "foundry", "greenhouse"),
    *("hallway", "kitchen", "living room", "outside", "workshop"),
)
_FORMS = {
    "look around": "",
    "inventory": "",
    "wait": "let ten moves pass",
    "wait1": "let one move pass",
    "focus on THING": "declare it to be what the task asks for; a wrong focus loses at once",
    **dict.fromkeys(("look at THING", "look in THING", "read THING", "open THING", "close THING"), ""),
    **dict.fromkeys(("activate THING", "deactivate THING", "pick up THING", "put down THING"), ""),
    **dict.fromkeys(("move THING to THING", "pour THING into THING", "dunk THING into THING"), ""),
    **dict.fromkeys(("mix THING", "eat THING", "flush THING", "use THING on THING"), ""),
}
_ELECTRICAL = {"connect THING to THING": "join two terminals", "disconnect THING": ""}
# The gold paths' other ways of saying the listed forms.
_SYNONYMS = {r"^examine ": "look at ", r"^drop ": "put down ", r"^(pour (?!.* into ).*) in ": r"\1 into "}
_NOT_UNDERSTOOD = ("No known action matches", "Unknown action")
_CLOSED = re.compile(r"The ([\w ]+) door is closed")
_CHOICE = re.compile(r"^(\d+):\s+(.+)", re.MULTILINE)
_ROOM = re.compile(r"is called the ([\w ]+)")
_idle: list[Any] = []  # a simulator takes seconds to start and warm up, so it serves one episode after another


def splits(task: str) -> dict[Split, range]:
    """ScienceWorld's own: half, a quarter, and the rest."""
    quarter = VARIATIONS[task] // 4
    return {
        "train": range(2 * quarter),
        "dev": range(2 * quarter, 3 * quarter),
        "test": range(3 * quarter, VARIATIONS[task]),
    }


class ScienceWorld:
    max_steps = 100

    def __init__(self, task: str, variations: Variations[int]) -> None:
        self.instructions = ""
        self.actions: Mapping[str, str] = {}
        self._task = task
        self._variations = variations
        self._simulator: Any = None
        self._sound = False

    def reset(self, seed: int) -> Observation:
        self.close()
        self._simulator = _idle.pop() if _idle else _start_simulator()
        self._variation = self._variations.pick(seed)
        self._simulator.load(self._task, self._variation, "easy", False)
        self.instructions = " ".join(self._simulator.getTaskDescription().split())
        electrical = "connect" in self._simulator.getPossibleActionsWithIDs()
        self._forms = _FORMS | _ELECTRICAL if electrical else _FORMS
        return self._observe(self._simulator.step("look around"))

    def step(self, action: str) -> Observation:
        self._sound = False
        # Starting again would let an agent that lost its way keep its knowledge and lose its mistakes.
        restarts = action.casefold().split()[:1] in (["reset"], ["restart"])
        return self._observe(_NOT_UNDERSTOOD[0] + " that input." if restarts else self._simulator.step(action))

    def solution(self) -> Iterator[str]:
        """The gold path that comes with the game. It does not always win."""
        self._simulator.load(self._task, self._variation, "easy", True)
        path = list(self._simulator.getGoldActionSequence())
        self._observe(self._simulator.step("look around"))
        for action in path:
            for said, listed in _SYNONYMS.items():
                action = re.sub(said, listed, action)
            yield action

    def close(self) -> None:
        if self._simulator is not None and self._sound:  # one that failed in a call is dropped, which ends its Java
            _idle.append(self._simulator)
        self._simulator, self._sound = None, False

    def _observe(self, text: str) -> Observation:
        simulator = self._simulator
        score, room = round(100 * simulator.getScore()), simulator.freeActionLook()
        if text.startswith("Ambiguous request"):
            self.actions = dict(_CHOICE.findall(text))
        else:
            ways = [*(f"teleport to {each}" for each in _ROOMS), *(f"open {each}" for each in _CLOSED.findall(room))]
            things = json.loads(simulator.getPossibleObjectReferentLUTJSON()).values()
            self.actions = Commands(dict.fromkeys(ways, "") | self._forms, things)
        done = score < 0 or simulator.getCompleted()
        place = _ROOM.search(room)
        self._sound = True
        return Observation(text.strip(), max(score, 0), done, text.startswith(_NOT_UNDERSTOOD), place and place[1])


def _start_simulator() -> Any:
    """ScienceWorld's own launcher lets any local user into the JVM, and lets its heap grow to a quarter of memory."""
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
    from scienceworld.constants import BASEPATH, JAR_PATH

    # The game orders things by their identity hashes. Unless those are constant, one seed gives many episodes.
    options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:+UnlockExperimentalVMOptions", "-XX:hashCode=2"]
    port, token, process = launch_gateway(
        classpath=JAR_PATH, javaopts=options, cwd=BASEPATH, die_on_exit=True, enable_auth=True, return_proc=True
    )
    gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token), java_process=process)
    simulator = gateway.jvm.scienceworld.runtime.pythonapi.PythonInterface()
    weakref.finalize(simulator, _end, gateway)
    return simulator


def _end(gateway: Any) -> None:
    gateway.shutdown()
    with gateway.java_process as process:
        process.kill()
