"""A task whose episodes differ, yet share a recipe, so that lessons carry over.

memknack study examples/errands.py:ERRANDS --collect 12 --episodes 10
"""

import random

from memknack import Observation

THINGS = ("mug", "bowl", "plate", "pan", "jar", "jug", "cup", "pot")
STORES, TARGETS = ("shelf", "cupboard", "crate"), ("table", "tray", "bench", "counter")
TOOLS = {"sink": "rinse", "oven": "bake", "fridge": "chill"}


class Errand:
    """The task says what state the thing must be in, but not which tool does that, nor where things are kept."""

    max_steps = 10
    state = tool = ""

    def reset(self, seed: int) -> Observation:
        dice = random.Random(seed)
        self.thing, self.store, self.target = map(dice.choice, (THINGS, STORES, TARGETS))
        self.instructions = f"Put a {self.state} {self.thing} on the {self.target}."
        self.place, self.holding, self.used = "door", False, set()
        return Observation("You are at the door.")

    @property
    def actions(self) -> dict[str, str]:
        actions = [f"go to {place}" for place in (*STORES, *TOOLS, *TARGETS) if place != self.place]
        if self.place == self.store and not self.holding:
            actions.append(f"take {self.thing} from {self.place}")
        if self.place in TOOLS and self.holding:
            actions.append(f"{TOOLS[self.place]} {self.thing} with {self.place}")
        if self.place in TARGETS and self.holding:
            actions.append(f"put {self.thing} on {self.place}")
        return dict.fromkeys(actions, "")

    def step(self, action: str) -> Observation:
        verb, *_, place = action.split()
        if verb == "go":
            self.place = place
            return Observation(f"You are at the {place}.", place=place)
        if verb == "put":
            won = place == self.target and self.used == {self.tool}
            return Observation("The errand is over.", score=100 * won, done=True)
        self.holding = True
        self.used |= TOOLS.keys() & {place}
        return Observation(f"You {action}.", place=place)

    def solution(self) -> list[str]:
        """A gold path, from the start. It is for the writer to learn from, and no agent is shown it."""
        stops = {
            self.store: "take {} from {}",
            self.tool: TOOLS[self.tool] + " {} with {}",
            self.target: "put {} on {}",
        }
        return [step for place, deed in stops.items() for step in (f"go to {place}", deed.format(self.thing, place))]


class Clean(Errand):
    state, tool = "clean", "sink"


class Hot(Errand):
    state, tool = "hot", "oven"


class Cold(Errand):
    state, tool = "cold", "fridge"


ERRANDS = {"clean": Clean, "hot": Hot, "cold": Cold}
