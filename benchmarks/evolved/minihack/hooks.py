import re

PLACE = re.compile(r"(?m)^At (\d+),(\d+)")
THING = re.compile(r"(?:^|; )([^;]+) at (\d+),(\d+)")
# A cell is the number 100 * y + x, so that a step is a sum.
STEPS = {"north": -100, "east": 1, "south": 100, "west": -1}
STEPS.update({"northeast": -99, "southeast": 101, "southwest": 99, "northwest": -101})
LANDMARKS = ("stairs down", "open door", "closed door")
OBSTACLE = re.compile(r"^(wall|rock|lava|water|iron bars|tree|a boulder|\w+ mold)$")
WIDE, HIGH = 4, 3  # only what is this near is remembered
MOST_OPERATIONS = 80  # in one step; the rest wait for the next


def sync(step, state):
    seen = parse(step["observation"])
    if not seen:
        return None
    if "ground" not in state:
        state.update({"ground": {}, "marks": {}, "rows": {}, "due": set()})
    operations = note_landmarks(seen, state)
    for cell, name in survey(seen, state).items():
        if state["ground"].get(cell) != name:
            state["ground"][cell] = name
            state["due"].update([cell] + [cell + by for by in STEPS.values()])
    return operations + note_ground(state)


def parse(text):
    found = PLACE.search(text)
    if not found:
        return None
    head, _, drawing = text.partition("\nMap, from x=")
    lines = {line.partition(": ")[0]: line.partition(": ")[2] for line in head.splitlines()}
    x, y, (left, _, rows) = int(found.group(1)), int(found.group(2)), drawing.partition(":\n")
    sides = [part.partition(" ") for part in lines.get("Around", "").split("; ")]
    things = [(name, int(across), int(down)) for name, across, down in THING.findall(lines.get("Nearby", ""))]
    near = {
        100 * down + across: name for name, across, down in things if abs(across - x) <= WIDE and abs(down - y) <= HIGH
    }
    near.update({100 * y + x + STEPS[side]: name for side, _, name in sides if side in STEPS})
    if "staircase down here" in lines.get("Message", ""):
        near[100 * y + x] = "stairs down"
    rows = {int(row[:2]): " " * int(left) + row[3:] for row in rows.splitlines() if abs(int(row[:2]) - y) <= HIGH}
    return {"place": 100 * y + x, "near": near, "rows": rows}


def position(cell):
    return f"{cell % 100},{cell // 100}"


def note_landmarks(seen, state):
    marks, operations = state["marks"], []
    for cell, name in seen["near"].items():
        if name in LANDMARKS and marks.get(cell) != name:
            marks[cell] = name
            operations.append({"op": "upsert", "path": "map.md", "key": position(cell), "text": name})
        elif name in ("doorway", "broken door") and marks.pop(cell, None):
            operations.append({"op": "delete", "path": "map.md", "key": position(cell)})
    return operations


def survey(seen, state):
    """The kind of ground in each near cell, or "" for none. A blank or an obstacle is known only from beside it."""
    place, ground, found = seen["place"], state["ground"], {}
    left = max(place % 100 - WIDE, 0)
    for y, row in seen["rows"].items():
        for cell, symbol in enumerate(row[left : place % 100 + WIDE + 1], 100 * y + left):
            if symbol in "|-":
                found[cell] = "floor" if cell in state["marks"] else ""
            elif symbol == "#":
                found[cell] = "corridor"
            elif symbol == "." or (symbol not in " `}" and cell not in ground):
                found[cell] = "floor"
    for cell, name in seen["near"].items():
        if OBSTACLE.match(name) and (cell in ground or cell - place in STEPS.values()):
            found[cell] = ""
    found[place] = ground.get(place) or "floor"
    return found


def note_ground(state):
    """Ground is explored once all eight cells beside it are known, and until then it is an opening."""
    ground, rows, operations = state["ground"], state["rows"], []
    for cell in sorted(state["due"]):
        state["due"].remove(cell)
        old, new = rows.get(cell), None
        if ground.get(cell):
            known = all([cell + by in ground for by in STEPS.values()])
            new = ("explored.md", "x") if known else ("unexplored.md", ground[cell])
        if new == old:
            continue
        if old:
            rows.pop(cell)
            operations.append({"op": "delete", "path": old[0], "key": position(cell)})
        if new:
            rows[cell] = new
            operations.append({"op": "upsert", "path": new[0], "key": position(cell), "text": new[1]})
        if len(operations) > MOST_OPERATIONS:
            break
    return operations


# Task help

MONSTER = re.compile(r"[a-zA-Z:;&]")
DARK_WAIT, QUIET, LAST_STEP = 16, 5, 60  # steps to wait for a first monster, and for a next one; when to go anyway


def guard(action, step, state):
    """Hold the end of a corridor that opens on a pack or on the dark, so that monsters come one at a time."""
    seen, number = parse(step["observation"]), step["number"]
    if not seen or action not in STEPS or "\nPrompt: " in step["observation"] or number > LAST_STEP:
        return None
    ahead = seen["place"] + STEPS[action]
    monsters = len(MONSTER.findall("".join(seen["rows"].values())))
    if "mouth" not in state and seen["near"].get(ahead) == "floor" and in_corridor(seen):
        if monsters > 1 or symbol_at(ahead + STEPS[action], seen) == " ":
            state["mouth"], state["until"] = ahead, number + DARK_WAIT
    if "mouth" not in state or number > state["until"]:
        return None
    if monsters:
        state["until"] = number + QUIET
    if ahead == state["mouth"] and not MONSTER.match(symbol_at(ahead, seen)):
        return "Stay in the corridor for now. Monsters can reach you there only one at a time."
    return None


def in_corridor(seen):
    names = [seen["near"].get(seen["place"] + by) for by in STEPS.values()]
    return "corridor" in names and names.count("floor") == 1 and names.count("rock") > 3


def symbol_at(cell, seen):
    return seen["rows"].get(cell // 100, "")[cell % 100 : cell % 100 + 1] or " "
