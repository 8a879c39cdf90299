"""The changes that wait for a user, and the user's verdicts on them."""

from memknack.memory.change import Change
from memknack.memory.errors import NotFound, Refused
from memknack.memory.log import Rules
from memknack.memory.runner import Runner
from memknack.memory.schema import NUMBER
from memknack.memory.types import Author, Event


def pending(runner: Runner) -> list[Event]:
    base = runner.log.head(runner.name).base
    rows = runner.database.execute("SELECT slot FROM pending WHERE slot BETWEEN ? AND ?", (base, base + NUMBER))
    return [runner.log.event(runner.name, slot - base) for (slot,) in sorted(rows)]


def approve(runner: Runner, position: int, author: Author) -> Event:
    """The change is made in the name of its writer, and under the policy that it was asked under."""
    log, name = runner.log, runner.name
    try:
        with runner.database.transaction():
            held = log.event(name, decide(runner, "approve", position, author).arguments["position"])
            sql = "SELECT rules FROM events JOIN policies ON id = policy WHERE slot = ?"
            [(rules,)] = runner.database.execute(sql, (log.head(name).base + held.position,))
            writer = Runner(log, name, Rules.from_text(rules).policy(), runner.redact, None)
            _, head, _ = writer.change(held.operation, held.arguments, held.author, approved=True)
            return log.event(name, head.position)
    except Refused as refusal:  # the rollback took the record of it
        runner.refuse("approve", {"position": position}, author, refusal)
        raise


def decide(runner: Runner, verdict: str, position: int, author: Author) -> Event:
    def action(change: Change, position: int) -> str:
        runner.require_owner(author, verdict)
        slot = change.head.base + position
        if not change.database.execute("DELETE FROM pending WHERE slot = ? RETURNING 1", (slot,)):
            raise NotFound(f"No change at position {position} is waiting for approval.")
        change.effects["decides"] = position
        return ""

    return runner.event(verdict, author, action, position=position)
