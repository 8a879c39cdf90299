import re

PLACE = re.compile(r"(?m)^At (\d+),(\d+)")
MONSTER = re.compile(r"[a-zA-Z:;&]")
THING = re.compile(r"(?:^|; )([^;]+) at (\d+),(\d+)")
# A cell is the number 100 * y + x, so that a step is a sum.
STEPS = {"north": -100, "east": 1, "south": 100, "west": -1}
STEPS.update({"northeast": -99, "southeast": 101, "southwest": 99, "northwest": -101})
# All that the memory knows of the game: what stays in its place, and what can be walked on.
FIXTURES = ("stairs down", "fountain", "open door", "closed door")
GROUND = ("floor", "corridor", "doorway", "broken door", "ice")
NEAR = 3  # the game's own map shows what is farther
DARK_WAIT, QUIET, LAST_WAIT = 16, 5, 60  # steps to wait for a first monster, and for a next one; when to go anyway


def look(step, state):
    """The observation's parts, or None if it gives no position. Each step's is read once."""
    if state.get("number") != step["number"]:
        state["number"], state["seen"] = step["number"], parse(step["observation"])
    return state["seen"]


def parse(text):
    found = PLACE.search(text)
    if not found:
        return None
    head, _, drawing = text.partition("\nMap, from x=")
    lines = {line.partition(": ")[0]: line.partition(": ")[2] for line in head.splitlines()}
    place, (left, _, rows) = cell_at(found.group(1), found.group(2)), drawing.partition(":\n")
    sides = [part.partition(" ") for part in lines.get("Around", "").split("; ")]
    return {
        "place": place,
        "message": lines.get("Message", ""),
        "asks": "Prompt" in lines,
        "around": {place + STEPS[side]: name for side, _, name in sides if side in STEPS},
        "things": {cell_at(x, y): name for name, x, y in THING.findall(lines.get("Nearby", ""))},
        "rows": {int(row[:2]): " " * int(left) + row[3:] for row in rows.splitlines()},
    }


def cell_at(x, y):
    return 100 * int(y) + int(x)


def position(cell):
    return f"{cell % 100},{cell // 100}"


def symbol(cell, seen):
    return seen["rows"].get(cell // 100, "")[cell % 100 : cell % 100 + 1] or " "


def is_near(cell, seen):
    return abs(cell % 100 - seen["place"] % 100) <= NEAR and abs(cell // 100 - seen["place"] // 100) <= NEAR


def is_unexplored(cell, seen, state):
    """Whether it borders a blank that the agent has never been beside. A blank that it has been beside is rock."""
    return any(cell + by not in state["passed"] and symbol(cell + by, seen) == " " for by in STEPS.values())


# Memory


def sync(step, state):
    seen, before = look(step, state), state.get("before")
    if not seen:
        return None
    if not before:
        state.update({"visits": {}, "passed": set(), "marks": {}, "openings": set()})
    state["before"], place, visits = seen, seen["place"], state["visits"]
    state["passed"].update(seen["around"])
    operations, moved = note_landmarks(seen, state), not before or before["place"] != place
    if moved:
        visits[place] = visits.get(place, 0) + 1
        operations.append(row("trail.md", place, f"x{visits[place]}"))
    if before:
        effects = [step["invalid"] and "not a valid action", moved and f"moved to {position(place)}", seen["message"]]
        effect = "; ".join([each[-200:] for each in effects if each]) or "no change seen"
        line = f"step {step['number'] - 1}, {step['last_action']}: {effect}"
        operations.append({"op": "append", "path": "recent.md", "text": line})
    return operations + note_openings(seen, state)


def row(path, cell, text):
    """Set a row, or with no text delete it."""
    if text:
        return {"op": "upsert", "path": path, "key": position(cell), "text": text}
    return {"op": "delete", "path": path, "key": position(cell)}


def note_landmarks(seen, state):
    marks, changed = state["marks"], {}
    for cell, name in seen["things"].items():
        lasting = name in FIXTURES or (name in GROUND and cell in marks)
        if lasting and is_near(cell, seen) and marks.get(cell) != name:
            marks[cell] = changed[cell] = name
    return [row("map.md", cell, name) for cell, name in changed.items()]


def note_openings(seen, state):
    openings, operations = state["openings"], []
    for cell in [cell for cell in openings if not is_unexplored(cell, seen, state)]:
        openings.remove(cell)
        operations.append(row("unexplored.md", cell, ""))
    for cell, name in seen["around"].items():
        if (name in GROUND or name.endswith(" door")) and cell not in openings and is_unexplored(cell, seen, state):
            openings.add(cell)
            operations.append(row("unexplored.md", cell, name))
    return operations


def goal(text, step, state):
    return [{"op": "write", "path": "goal.md", "text": f"Set at step {step['number']}: {text}"}]


# Task help


def advise(step, state):
    seen = look(step, state)
    if not seen or not seen["rows"] or seen["asks"] or is_boxoban(seen):
        return None
    goals, monsters = {}, [cell for cell in seen["things"] if symbol(cell, seen).isalpha() and is_near(cell, seen)]
    if len(monsters) > 1:
        goals["a corridor, where monsters come one at a time"] = lambda cell: is_narrow(cell, seen, state)
    goals["the stairs down"] = lambda cell: symbol(cell, seen) == ">"
    if "passed" in state:  # only memory can say what is explored
        goals["the nearest unexplored place"] = lambda cell: is_unexplored(cell, seen, state)
    ways = ways_from(seen["place"], seen, state)
    for name, is_goal in goals.items():
        for cell, steps in ways.items():
            if is_goal(cell):
                more = f", and {len(steps) - 6} more" if steps[6:] else ""
                return f"The way to {name}: {', '.join(steps[:6]) or 'you are there'}{more}."
    return "No open way is known to lead anywhere new. Cross the lava if there is any, or search at a dead end."


def is_narrow(cell, seen, state):
    return cell in state.get("visits", {}) and sum([symbol(cell + by, seen) not in " |-" for by in STEPS.values()]) <= 2


def ways_from(start, seen, state):
    """The steps of a shortest walk on the game's map to each cell that can be reached, the nearest first."""
    named = {**state.get("marks", {}), **seen["things"]}
    doors = {cell for cell, name in named.items() if name in ("open door", "closed door")}
    ways, queue = {start: []}, [start]
    for cell in queue:
        for side, by in STEPS.items():
            to = cell + by
            free = to not in ways and (to in doors or symbol(to, seen) not in " |-`}")
            if free and (abs(by) in (1, 100) or (cell not in doors and to not in doors)):
                ways[to] = [*ways[cell], side]
                queue.append(to)
    return ways


def is_boxoban(seen):
    return "iron bars" in seen["things"].values() and "fountain" in seen["things"].values()


def guard(action, step, state):
    seen = look(step, state)
    by = STEPS.get(action)
    if not seen or not seen["rows"] or seen["asks"] or not by:
        return None
    ahead, beyond = seen["around"].get(seen["place"] + by), seen["place"] + 2 * by
    if ahead in ("wall", "rock", "iron bars"):
        return f"The way is blocked by {ahead}."
    if ahead == "lava":
        return "Lava kills. Freeze it first, or go on only if you are levitating."
    if ahead == "a boulder" and is_boxoban(seen):
        bars = [symbol(beyond + each, seen) == "#" for each in (-100, 100, -1, 1)]
        if symbol(beyond, seen) in "#`":
            return "The cell behind that boulder is not free."
        if any(bars[:2]) and any(bars[2:]) and symbol(beyond, seen) != "{":
            return "That would push the boulder into a corner with no fountain, and lose the game."
    if holds_corridor(by, step["number"], seen, state):
        return "Stay in the corridor for now, stepping back and forth. Monsters reach you there only one at a time."
    return None


def holds_corridor(by, number, seen, state):
    """Whether the step leaves a corridor for a pack or for the dark, while monsters may still come."""
    if number > LAST_WAIT:
        return False
    ahead, names = seen["place"] + by, list(seen["around"].values())
    rows = [row for y, row in seen["rows"].items() if abs(y - seen["place"] // 100) <= NEAR]
    monsters = len(MONSTER.findall("".join(rows)))
    in_corridor = "corridor" in names and names.count("floor") == 1 and names.count("rock") > 3
    at_mouth = in_corridor and seen["around"].get(ahead) == "floor"
    if "mouth" not in state and at_mouth and (monsters > 1 or symbol(ahead + by, seen) == " "):
        state["mouth"], state["until"] = ahead, number + DARK_WAIT
    if "mouth" not in state or number > state["until"]:
        return False
    if monsters:
        state["until"] = number + QUIET
    return ahead == state["mouth"] and not MONSTER.match(symbol(ahead, seen))
