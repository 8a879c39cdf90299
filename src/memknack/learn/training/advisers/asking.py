"""What both advisers share: a recorded conversation, and how a decision is shown in it."""

from collections.abc import Mapping
from pathlib import Path

from memknack.learn.training.specialist.choices import Candidate, Kind
from memknack.memory import Store
from memknack.models import Model, frame
from memknack.roles.loop import Conversation, Role
from memknack.roles.record import OwnRecord

KINDS: Mapping[Kind, str] = {
    "write": "a reply that changes memory",
    "look": "a reply that only looks something up",
    "skip": "a first reply that leaves memory alone",
    "finish": "a later reply that ends the turn, after earlier ones have used memory",
}
SHORT, LONG = 1200, 6000  # characters of each text


async def converse(model: Model, role: Role, briefing: str, record: Path, **blanks: object) -> None:
    """The role's instructions are the file of its name, with `blanks` filled in. `record` is a store."""
    template = Path(__file__).with_name(f"{role.name}.md").read_text(encoding="utf-8")
    with Store(record) as store, OwnRecord(store.space("reviews"), role.name, model) as own:
        await Conversation(template.format(turns=role.turns, **blanks), briefing, own).run(model, role)


def show(candidate: Candidate, limit: int = SHORT, context: Mapping[str, str] | None = None, **about: object) -> str:
    reference = candidate.reference
    parts = {**(context or {}), "Observed": candidate.observation, "Replied": candidate.target}
    parts["Got"] = "\n".join(candidate.results)
    about |= {"step": reference.step, "turn": reference.turn}
    about |= {} if candidate.score is None else {"episode_score": f"{candidate.score:g}"}
    about |= {"fault": candidate.fault} if candidate.fault else {}
    # Indented, so that no line of a text can pass for a label.
    lines = [f"{label}: " + "\n    ".join(clip(text, limit).splitlines()) for label, text in parts.items() if text]
    return frame("decision", "\n".join(lines), **about)


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-(limit // 2) :]}"
