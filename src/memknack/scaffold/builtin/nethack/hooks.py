import re

PLACE = re.compile(r"(?m)^At (\d+),(\d+)(?: on (\S+), turn (\d+))?")
THING = re.compile(r"(?:^|; )([^;]+) at (\d+),(\d+)")
# A cell is the number 100 * y + x, so that a step is a sum.
STEPS = {"north": -100, "east": 1, "south": 100, "west": -1}
STRAIGHT = list(STEPS.values())
STEPS.update({"northeast": -99, "southeast": 101, "southwest": 99, "northwest": -101})
# All that the memory knows of the game: what stays in its place, what can be walked on, and what a few messages mean.
FIXTURE = re.compile(r"(stairs|ladder) \w+|(open|closed) door|fountain|sink|throne|pit|hole|.*\b(altar|trap|portal)")
UNDERFOOT = re.compile(r"There is an? (staircase \w+|altar|fountain)")
GROUND = ("floor", "corridor", "doorway", "broken door")
SOLID = " |-`}"  # on the map
NEAR = 3  # the game's own map shows what is farther
MOST_OPENINGS = 35  # also keeps a long run within the limit on operations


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
        "level": found.group(3) or "",
        "turn": int(found.group(4) or 0),
        "message": lines.get("Message", ""),
        "asks": "Prompt" in lines,
        "status": lines.get("Status", ""),
        "around": {place + STEPS[side]: name for side, _, name in sides if side in STEPS},
        "things": {cell_at(x, y): name for name, x, y in THING.findall(lines.get("Nearby", ""))},
        "rows": {int(row[:2]): " " * int(left) + row[3:] for row in rows.splitlines()},
    }


def cell_at(x, y):
    return 100 * int(y) + int(x)


def position(cell):
    return f"{cell % 100},{cell // 100}"


def distance(one, other):
    return max(abs(one % 100 - other % 100), abs(one // 100 - other // 100))


def symbol(cell, seen):
    return seen["rows"].get(cell // 100, "")[cell % 100 : cell % 100 + 1] or " "


def level_of(seen, state):
    blank = {"visits": {}, "searches": {}, "passed": set(), "fixtures": {}, "written": {}, "openings": []}
    return state.setdefault(seen["level"], blank)


def doors_of(level):
    return {cell: name for cell, name in level["fixtures"].items() if name.endswith(" door")}


def is_unexplored(cell, seen, level):
    """Whether it borders a blank that the agent has never been beside. A blank that it has been beside is rock."""
    return any(cell + by not in level["passed"] and symbol(cell + by, seen) == " " for by in STEPS.values())


def is_gap(cell, to, seen):
    """Whether a diagonal step is the only way between two cells."""
    return all(symbol(cell_at(one % 100, other // 100), seen) in SOLID for one, other in ((cell, to), (to, cell)))


def walks_from(start, seen, level, cuts_corners=True):
    """A shortest walk on the game's map to each cell that can be reached, the nearest first."""
    doors, walks, queue = doors_of(level), {start: [start]}, [start]
    for cell in queue:
        for by in STEPS.values():
            to = cell + by
            free = to not in walks and (to in doors or symbol(to, seen) not in SOLID)
            if free and by not in STRAIGHT:
                free = cell not in doors and to not in doors and (cuts_corners or is_gap(cell, to, seen))
            if free:
                walks[to] = [*walks[cell], to]
                queue.append(to)
    return walks


# Memory


def sync(step, state):
    seen, before = look(step, state), state.get("before")
    if not seen:
        return None
    state["before"], level, action = seen, level_of(seen, state), step["last_action"] or ""
    operations = leave(level_of(before, state)) if before and before["level"] != seen["level"] else []
    operations += note_progress(seen, level, state) + note_landmarks(action, seen, before, level)
    operations += note_openings(walk(action, seen, before, level), seen, level)
    operations += note_place(action, seen, before, level)
    return operations + note_action(step, seen, before) if before else operations


def row(path, key, text):
    """Set a row, or with no text delete it."""
    if text:
        return {"op": "upsert", "path": path, "key": key, "text": text}
    return {"op": "delete", "path": path, "key": key}


def leave(level):
    """What is of use only on the present level goes when it is left."""
    paths = ["trail.md", "unexplored.md"] if level["openings"] else ["trail.md"]
    level["openings"] = []
    return [{"op": "delete", "path": path} for path in paths]


def note_progress(seen, level, state):
    rows = {seen["level"]: f"reached on turn {seen['turn']}"} if seen["level"] and not level["visits"] else {}
    if "welcome to NetHack! " in seen["message"]:
        rows["character"] = seen["message"].partition("You are ")[2].partition(".")[0]
    if "You begin praying" in seen["message"]:
        state["prayed"], rows["last prayer"] = seen["turn"], f"turn {seen['turn']}"
    return [row("progress.md", key, text) for key, text in rows.items()]


def note_landmarks(action, seen, before, level):
    fixtures, written, place = level["fixtures"], level["written"], seen["place"]
    for cell, name in list(seen["things"].items()) + list(seen["around"].items()):
        if name in GROUND and cell in fixtures:
            fixtures[cell] = ""
        elif FIXTURE.fullmatch(name) and (name, fixtures.get(cell)) != ("closed door", "locked door"):
            fixtures[cell] = name
    if "door is locked" in seen["message"] and action in STEPS:
        fixtures[place + STEPS[action]] = "locked door"
    if action in ("up", "down") and before["level"] != seen["level"]:
        fixtures[place] = "stairs up" if action == "down" else "stairs down"
    if covered := UNDERFOOT.search(seen["message"]):  # by an item, so that it is never drawn
        fixtures[place] = covered.group(1).replace("staircase", "stairs")
    changed = {cell: name for cell, name in fixtures.items() if written.get(cell, "") != name}
    changed = {cell: name for cell, name in changed.items() if distance(cell, place) <= NEAR}
    written.update(changed)
    return [row("map.md", f"{seen['level']} {position(cell)}".strip(), name) for cell, name in changed.items()]


def walk(action, seen, before, level):
    """The cells just walked through. A run does not say which they were, so it is taken to have gone the short way."""
    if not (action.startswith("far ") or action == "select") or before["level"] != seen["level"]:
        return [seen["place"]]
    cuts_corners = STEPS.get(action[4:]) not in STRAIGHT
    return walks_from(before["place"], seen, level, cuts_corners).get(seen["place"], [seen["place"]])


def note_place(action, seen, before, level):
    place, visits, searches = seen["place"], level["visits"], level["searches"]
    if not before or (before["level"], before["place"]) != (seen["level"], place):
        visits[place] = visits.get(place, 0) + 1
    elif action.endswith("search"):
        searches[place] = searches.get(place, 0) + max(seen["turn"] - before["turn"], 1)
    else:
        return []
    parts = [f"x{visits[place]}", level["fixtures"].get(place), place in searches and f"searched {searches[place]}"]
    return [row("trail.md", position(place), ", ".join([part for part in parts if part]))]


def note_openings(walked, seen, level):
    beside = [cell + by for cell in walked for by in STEPS.values()]
    level["passed"].update(beside)
    old, doors = level["openings"], doors_of(level)
    cells = dict.fromkeys(old + [cell for cell in beside if cell in doors or symbol(cell, seen) not in SOLID])
    level["openings"] = new = [cell for cell in cells if is_unexplored(cell, seen, level)][-MOST_OPENINGS:]
    names = {cell: doors.get(cell, "corridor" if symbol(cell, seen) == "#" else "floor") for cell in new}
    changed = [cell for cell in cells if (cell in old) != (cell in new)]
    return [row("unexplored.md", position(cell), names.get(cell)) for cell in changed]


def note_action(step, seen, before):
    effects = ["not a valid action"] if step["invalid"] else []
    effects += [f"now on {seen['level']}"] if seen["level"] != before["level"] else []
    effects += [f"moved to {position(seen['place'])}"] if seen["place"] != before["place"] else []
    effects += [part for part in seen["status"].split("; ") if part not in before["status"].split("; ")]
    effects += [seen["message"][-200:]] if seen["message"] else []
    otherwise = "the game waits for an answer" if seen["asks"] else "no change seen"
    line = f"step {step['number'] - 1}, {step['last_action']}: {'; '.join(effects) or otherwise}"
    return [{"op": "append", "path": "recent.md", "text": line}]


def goal(text, step, state):
    return [{"op": "write", "path": "goal.md", "text": f"Set at step {step['number']}: {text}"}]


def note(topic, text, step, state):
    return [row("notes.md", topic, text)]


# Task help

HEALTH = re.compile(r"HP (\d+)/(\d+)")
DIRE = re.compile(r"; (weak|faint|turning to|being strangled|food poisoned|terminally ill)")
SIDES = {by: side for side, by in STEPS.items()}
ENOUGH_SEARCHES = 15


def advise(step, state):
    seen = look(step, state)
    if not seen or not seen["level"] or seen["asks"]:
        return None
    level, (health, most), lines = level_of(seen, state), health_of(seen), []
    if in_trouble(seen):
        ready = seen["turn"] > (state["prayed"] + 800 if "prayed" in state else 100)
        lines.append("You are close to death. " + ("Pray now." if ready else "It is too soon for prayer to be safe."))
    elif health < most / 2:
        lines.append("Your HP is low. Get away from monsters, then rest with long search.")
    if "; hungry" in seen["status"] or "; weak" in seen["status"]:
        lines.append("You need to eat.")
    if level["visits"].get(seen["place"], 0) > 4:
        lines.append("You keep coming back to this place. If you are going in circles, set another goal.")
    return "\n".join([*lines, next_goal(seen, level)])


def next_goal(seen, level):
    walks, fixtures, doors = walks_from(seen["place"], seen, level), level["fixtures"], doors_of(level)
    searched = [cell for cell, turns in level["searches"].items() if turns >= ENOUGH_SEARCHES]

    def is_dead_end(cell):
        exits = [by for by in STRAIGHT if cell + by in doors or symbol(cell + by, seen) not in " |-"]
        return len(exits) <= 1 and cell not in searched

    def faces_blank(cell):
        walls = [by for by in STRAIGHT if symbol(cell + by, seen) in "|-"]
        blank = any(all(symbol(cell + far * by, seen) == " " for far in (2, 3, 4)) for by in walls)
        return blank and all(distance(cell, other) > 1 for other in searched)

    goals = {
        "the stairs down": lambda cell: symbol(cell, seen) == ">" or fixtures.get(cell) == "stairs down",
        "the nearest unexplored place": lambda cell: level["visits"] and is_unexplored(cell, seen, level),
        "a dead end, where a long search may find a way on": is_dead_end,
        "a wall, where a long search may find a door": faces_blank,
    }
    for name, is_goal in goals.items():
        for cell in walks:
            if is_goal(cell):
                return f"The way to {name} ({position(cell)}): {directions(walks[cell]) or 'you are there'}."
    return "No open way leads anywhere new. Push a boulder, or search the dead ends again."


def directions(cells):
    legs = []
    for index in range(1, len(cells)):
        side = SIDES[cells[index] - cells[index - 1]]
        count = legs.pop()[0] if legs and legs[-1][1] == side else 0
        legs.append((count + 1, side))
    return ", ".join([f"{count} {side}" for count, side in legs[:5]] + ["and on"] * (len(legs) > 5))


def health_of(seen):
    return [int(number) for number in HEALTH.search(seen["status"]).groups()]


def in_trouble(seen):
    health, most = health_of(seen)
    return (health <= 5 and health < most) or health * 7 <= most or bool(DIRE.search(seen["status"]))


def guard(action, step, state):
    seen = look(step, state)
    if not seen or not seen["level"] or seen["asks"]:
        return None
    by, fixtures = STEPS.get(action.removeprefix("far ")), level_of(seen, state)["fixtures"]
    ahead = seen["around"].get(seen["place"] + by) if by else ""
    if ahead in ("wall", "rock"):
        return f"There is {ahead} there."
    if ahead in ("lava", "water") and "; levitating" not in seen["status"]:
        return f"A step into {ahead} can kill you."
    if ahead == "floating eye":
        return "A blow at a floating eye paralyses you. Go round it, or throw things at it."
    in_door = fixtures.get(seen["place"]) == "open door"
    if by and by not in STRAIGHT and (ahead == "open door" or (in_door and ahead in GROUND)):
        return "You cannot pass a door diagonally."
    if action == "up" and seen["level"] == "Dungeon:1":
        return "Those stairs leave the dungeon, which ends the game."
    if action == "pray" and not in_trouble(seen):
        return "Keep prayer for when you are close to death, or weak from hunger."
    if action == "eat" and "; satiated" in seen["status"]:
        return "You are satiated, and could choke."
    if action == step["last_action"] and step["unchanged"] >= 2 and "resists" not in seen["message"]:
        return "That has done nothing, several times over."
    return None
