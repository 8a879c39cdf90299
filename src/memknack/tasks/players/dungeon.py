"""The player of MiniHack and NetHack. It ignores what the game remembers for it, and sees as far as Crafter shows."""

import random
import re
from collections.abc import Iterator
from functools import lru_cache

from memknack.tasks.games.commands import OFFSETS
from memknack.tasks.players.maze import TEXT_BUDGET, Cell
from memknack.tasks.players.prompt import Prompt, call

_SIDES = list(OFFSETS)  # clockwise, so the diagonals are odd
_SIGHT = {"east": 4, "west": 4, "north": 3, "south": 3}
_SOLID = re.compile("wall|rock$|lava|water|iron bars|tree|boulder|peaceful|floating eye|mold|gas spore|acid blob")
_DOORS = ("open door", "closed door")
_PASSAGES = ("corridor", "doorway", "broken door", *_DOORS)
_LASTING = re.compile("|".join((*_PASSAGES, "floor|wall|rock|lava|water|iron bars|boulder|stairs (?:up|down)")))
_FOOD = re.compile(r"(\w) - [^;\n]*(?:ration|apple|orange|carrot|cookie|wafer|pancake|melon|banana|pear|candy|garlic)")
_FREEZER = re.compile(r"^Inventory.*\b(\w) - [^;\n]*(wand|horn)", re.MULTILINE)  # the last that it picked up
_LEVEL = re.compile(r"\b[A-Z][a-z]+:\d+\b")
_PLACE = re.compile(r"(?:\bAt |^(?:[A-Z][a-z]+:\d+ )?)(\d+),(\d+)(?:: ([a-z ]+)$)?")
_BESIDE = re.compile(rf"(?:^|[:;,] )({'|'.join(_SIDES)}) ([^;,.]+)")
_THING = re.compile(r"(?:^|[:;,] )([^:;,]+) at (\d+),(\d+)(?: \(([^)]*)\))?")
_REMEMBERED = re.compile(r"<(memory|past|result|advice)\b[^>]*>([^<]*(?:<(?!/\1>)[^<]*)*)")
_MAP_ROW = re.compile(r"^(\d\d) (.*)", re.MULTILINE)

Facts = tuple[str, Cell | None, list[tuple[str, str]], list[tuple[Cell, str]]]


def reply(prompt: Prompt, dice: random.Random) -> str:
    seen = prompt.framed("observation")
    map_file = next((file for file in prompt.files() if "map" in file[0]), None)
    if not prompt.offers("act"):
        note = _note(prompt, seen, *map_file[:2]) if map_file and prompt.first_turn else ""
        return f"{note}\n{call('done')}".lstrip()
    if map_file and map_file[2] and prompt.first_turn and prompt.offers("read") and not prompt.shows_file(map_file[0]):
        return call("read", path=map_file[0])
    allowed = prompt.actions() or ["esc"]
    wishes = _Mind(prompt, dice).wishes()
    return call("act", action=next((wish for wish in wishes if wish in allowed), None) or dice.choice(allowed))


def _note(prompt: Prompt, seen: str, path: str, kind: str) -> str:
    """Where it stands, what is beside it, and the doors and stairs in sight."""
    levels, places, sides, things = zip(*map(_facts, _own_lines(seen)), strict=True)
    (x, y), parts = places[0], [f"{side} {name}" for side, name in sides[1]]
    parts += [f"{name} at {cell[0]},{cell[1]}" for cell, name in things[2] if _LASTING.fullmatch(name)]
    key, text = f"{levels[0]} {x},{y}", "; ".join(parts)
    if kind == "table" and prompt.offers("upsert"):
        return call("upsert", path=path, key=key, text=text)
    return call("append", path=path, text=f"{key}: {text}") if prompt.offers("append") else ""


def _own_lines(seen: str) -> list[str]:
    return re.findall(r"^(?:At \d|Around: |Nearby: ).*", seen, re.MULTILINE)


@lru_cache(maxsize=4096)  # most lines are shown again at the next step
def _facts(line: str) -> Facts:
    """The level that a line names, the place stood on, what is beside that, and things at positions."""
    level, at = _LEVEL.search(line), _PLACE.search(line)
    place = (int(at[1]), int(at[2])) if at else None
    things = [
        ((int(x), int(y)), _LEVEL.sub("", name).strip())
        for name, x, y, offset in _THING.findall(line)
        if all(int(steps) <= _SIGHT[side] for steps, side in re.findall(r"(\d+) (north|east|south|west)", offset))
    ]
    if at and place and _LASTING.fullmatch(at[3] or ""):
        things = [(place, at[3])]
        place = None
    return level[0] if level else "", place, _BESIDE.findall(line), things


def _recall(text: str, level: str) -> list[Facts]:
    """The newest lines about this level that fit the budget. A line is about the level last named in its frame."""
    lines = []
    for _, frame in _REMEMBERED.findall(text):
        about = level
        for line in frame.splitlines():
            facts = _facts(line)
            if (about := facts[0] or about) == level and any(facts[1:]):
                lines.append((len(line), facts))
    budget = TEXT_BUDGET
    return [facts for size, facts in reversed(lines) if (budget := budget - size) >= 0][::-1]


class _Mind:
    """One decision."""

    def __init__(self, prompt: Prompt, dice: random.Random) -> None:
        self.seen, self.dice = prompt.framed("observation"), dice
        self.last = "".join(re.findall(r'^Your last action: "(.*)"', prompt.text, re.MULTILINE)[-1:])
        self.stuck = "\nSteps in a row that changed nothing" in prompt.text
        (level, place, _, _), (_, _, sides, _), (*_, things) = map(_facts, _own_lines(self.seen))
        assert place is not None
        self.place, self.around = place, dict(sides)
        self.cells: dict[Cell, str] = {}
        self.visited, stood = {place}, None
        for _, at, beside, named in _recall(prompt.text, level):
            stood = at or stood
            self.visited.add(stood or place)
            for cell, name in named + [(_beyond(stood, side), name) for side, name in beside if stood]:
                self.cells[cell] = name if _LASTING.fullmatch(name) else self.cells.get(cell, "floor")
        self.view = dict(things) | {_beyond(place, side): name for side, name in sides}
        self.cells = dict.fromkeys(self.visited, "floor") | self.cells | self.view
        # The map in sight shows the way to what is in sight. It is not used to explore.
        left = int(self.seen.rpartition("Map, from x=")[2].partition(":")[0])
        rows = {int(y): row for y, row in _MAP_ROW.findall(self.seen) if abs(int(y) - place[1]) <= _SIGHT["north"]}
        columns = range(max(left, place[0] - _SIGHT["west"]), place[0] + _SIGHT["east"] + 1)
        self.drawn = {(x, y): row[x - left : x - left + 1] for y, row in rows.items() for x in columns}

    def wishes(self) -> Iterator[str]:
        """Actions, the most wanted first."""
        if "Prompt: " in self.seen:
            yield from self._answer()
        health, most = map(int, re.findall(r"HP (\d+)/(\d+)", self.seen)[0])
        exits = {cell for cell, name in self.cells.items() if name == "stairs down"}
        if self.last.startswith("far ") or (self.place in exits and not self.stuck):  # a far move stops on stairs
            yield "down"
        if health < min(most, max(6, most / 7)) or re.search("; (weak|fainting)", self.seen):
            too_soon = self.last == "y" or re.search(r", turn \d\d?\.", self.seen)
            yield from () if too_soon or self.stuck else ("pray",)
        stairs = [] if self.stuck else list(self._way(exits))
        if stairs and self.around[stairs[0]] == "stairs down":
            yield from (f"far {stairs[0]}", stairs[0])
        yield from (side for side in _SIDES if self._hostile(_beyond(self.place, side)) and not self.stuck)
        if re.search("; (hungry|weak|fainting)", self.seen) and _FOOD.search(self.seen) and self.last != "esc":
            yield "eat"
        if health < 0.6 * most and not self.stuck and not any(map(self._hostile, self.view)):
            yield "long search"
        if re.search("door is locked|WHAMM", self.seen):
            yield "kick"
        yield from stairs
        if (tool := _FREEZER.search(self.seen)) and self._barred_by_lava() and self.dice.random() < 0.7:
            yield "zap" if tool[2] == "wand" else "apply"
        yield from self._explore()

    def _answer(self) -> Iterator[str]:
        if "direction" in self.seen:
            yield from self._facing("closed door") + self._barred_by_lava()
        if re.search("want to pray|Improvise", self.seen):
            yield "y"
        if "want to " in self.seen and (item := (_FOOD if "to eat" in self.seen else _FREEZER).search(self.seen)):
            yield item[1]
        yield from ("n", "esc")

    def _explore(self) -> Iterator[str]:
        """To the nearest ground that borders the unknown. With no memory that is one step along the wall."""
        free, chance = [side for side in _SIDES if self._passable(self.place, side)], self.dice.random
        if self.stuck or (len(free) > 2 and chance() < 0.03):  # or a wall that forms a ring would hold it for ever
            yield from self.dice.sample(free, len(free))
        if self.last in self._facing("a boulder") and "in vain" not in self.seen and not self.stuck:
            yield self.last
        dead_end = len(free) == 1 or (len(free) == 2 and _SIDES.index(free[1]) - _SIDES.index(free[0]) in (1, 7))
        if dead_end and "search" not in self.last:
            yield from ("long search", "search")
        seen = {_beyond(cell, side) for cell in self.visited for side in _SIDES} | self.visited
        unexplored = {cell for cell in self.cells if not all(_beyond(cell, side) in seen for side in _SIDES)}
        yield from self._way(unexplored) if len(self.visited) > 1 else ()
        if "wall" in self.around.values() and chance() < 0.05:
            yield "long search"
        yield from (side for side in self._along_the_wall() if side in free)
        yield "search"

    def _along_the_wall(self) -> list[str]:
        """The sides in the order that keeps a wall on its right, by which it needs no memory to get round a maze."""
        heading = _SIDES.index(self.last) if self.last in _SIDES else self.dice.randrange(8)
        turns = [_SIDES[(heading + 3 - turn) % 8] for turn in range(8)]
        first = next((turn for turn, side in enumerate(turns) if not self._passable(self.place, side)), 3)
        return turns[first:] + turns[:first]

    def _way(self, goals: set[Cell]) -> Iterator[str]:
        """The first step to the nearest of these that it knows a way to."""
        sides = self._along_the_wall()
        queue, reached = [(self.place, "")] if goals else [], {self.place}
        for cell, first in queue:
            if first and cell in goals:
                yield first
                return
            for side in sides:
                if (neighbour := _beyond(cell, side)) not in reached and self._passable(cell, side):
                    reached.add(neighbour)
                    queue.append((neighbour, first or side))

    def _passable(self, cell: Cell, side: str) -> bool:
        there = _beyond(cell, side)
        name = self.cells.get(there) or ("floor" if self.drawn.get(there) in (".", "#") else "rock")
        through_door = all(OFFSETS[side]) and (name in _DOORS or self._in_door(cell))
        return not through_door and not _SOLID.search(name)

    def _in_door(self, cell: Cell) -> bool:
        walls = [side for side, name in self.around.items() if name == "wall" and cell == self.place]
        return self.cells.get(cell) in _DOORS or {"east", "west"} == set(walls) or {"north", "south"} == set(walls)

    def _hostile(self, cell: Cell) -> bool:
        name, symbol = self.view.get(cell, ""), self.drawn.get(cell, "")
        harmless = name.startswith("tame") or "statue of" in name or _SOLID.search(name)
        return bool(symbol) and (symbol.isalpha() or symbol in ":;&'@") and not harmless

    def _barred_by_lava(self) -> list[str]:
        gaps = [side for side in _SIDES[1::2] if self._passable(self.place, side)]
        return [side for side in self._facing("lava") if not any(side in gap for gap in gaps)]

    def _facing(self, thing: str) -> list[str]:
        return [side for side in _SIDES[::2] if self.around[side] == thing]


def _beyond(cell: Cell, side: str) -> Cell:
    dx, dy = OFFSETS[side]
    return cell[0] + dx, cell[1] + dy
