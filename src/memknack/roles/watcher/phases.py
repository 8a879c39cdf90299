"""The watcher as a model, in two phases: `keep` edits the bank, and `speak` gives a reminder or stays silent.

Each takes a `View` and any `Model`, and changes nothing, so a trainer can sample many answers to one decision.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

from memknack.errors import MemknackError
from memknack.memory import Refused
from memknack.models import Model, Request, Tool, ToolCall
from memknack.roles.loop import Conversation, Exchange, Record, Role, text_tool
from memknack.roles.watcher.reading import cut
from memknack.roles.watcher.reminder import flaw, wording_flaw
from memknack.roles.watcher.variables import variables
from memknack.roles.watcher.view import Draft, Edits, Kind, Note, View
from memknack.scaffold import Scaffold, prompt_for

KEEP, SPEAK = "watcher.keep", "watcher.speak"  # the roles of their recorded decisions
NOTE_CHARS = 300

Phase = Literal["keep", "speak"]


@runtime_checkable
class Attentive(Protocol):
    """A model that is told what each phase rests on before it is asked. Training branches an episode with one."""

    def attend(self, phase: Phase, view: View) -> None: ...


class WatcherFailed(MemknackError):
    """The model answered, but with nothing that can be used. That is an error, and never silence."""


def _with_step(tool: Tool, **more: Mapping[str, str]) -> Tool:
    properties = {**tool.parameters["properties"], **more, "step": {"type": "integer", "description": "when it was"}}
    return Tool(tool.name, tool.description, {**tool.parameters, "properties": properties})


_KEEPING = (
    text_tool(
        "save_requirement",
        f"Save a requirement or a rule. An entry holds {NOTE_CHARS} characters.",
        {"quote": "its exact words"},
    ),
    _with_step(text_tool("save_fact", "Save a fact, with the step that showed it.", {"text": ""})),
    _with_step(
        text_tool("save_attempt", "Save an attempt, with failed=true if it failed.", {"action": "", "outcome": ""}),
        failed={"type": "boolean"},
    ),
    text_tool("delete", "Delete an entry.", {"key": ""}),
    text_tool("set_status", "Replace your status.", {"text": ""}),
    text_tool("done", "Say that nothing needs to change.", {}),
)
_WHY = {"why": "a few words, for the log"}
_REMIND = text_tool("remind", "Give the agent a reminder.", {"text": "", "cites": "keys, as in k1 a2", **_WHY})
_ADVISE = text_tool("remind", "Give the agent a reminder.", {"text": "", **_WHY})
_SILENT = text_tool("stay_silent", "Say nothing to the agent.", _WHY)
_BRIEF_REMIND = text_tool("remind", _REMIND.description, {"text": "", "cites": "keys, as in k1 a2"})
_BRIEF_ADVISE = text_tool("remind", _REMIND.description, {"text": ""})
_BRIEF_SILENT = text_tool("stay_silent", _SILENT.description, {})


class _Keeper(Role):
    name = KEEP
    tools = _KEEPING
    reminder = "Call the tools to change the bank, or done if nothing needs to change."

    def __init__(self, view: View) -> None:
        self.turns = view.spec.turns
        self.saved: dict[str, Note] = {}
        self.deleted: list[str] = []
        self.status = ""
        self._view = view

    def stops(self, exchange: Exchange) -> bool:
        return exchange.sound

    def answer(self, call: ToolCall) -> str:
        view, step = self._view, str(call.arguments.get("step"))
        when = int(step) if re.fullmatch(r"[0-9]{1,9}", step) and int(step) <= view.step else max(view.step - 1, 0)
        if call.name == "save_requirement":
            quote = _text(call, "quote")
            self._save(*self._speaker(quote), quote)
        elif call.name == "save_fact":
            self._save("fact", when, _text(call, "text"))
        elif call.name == "save_attempt":
            failed = str(call.arguments.get("failed")).lower() == "true"
            self._save("failure" if failed else "attempt", when, f"{_text(call, 'action')} -> {_text(call, 'outcome')}")
        elif call.name == "set_status":
            self.status = _text(call, "text", 2 * NOTE_CHARS)
        elif call.name == "delete":
            note = view.by_key.get(key := _text(call, "key").strip("[]"))
            if note is None or note.kind == "lesson":
                raise Refused(f"There is no entry {key[:20]} that you can delete.")
            self.deleted.append(key)
        return "Done."

    def _save(self, kind: Kind, step: int, text: str) -> None:
        if not any(note.text == text and note.key not in self.deleted for note in self._view.notes):
            self.saved[text] = Note("", kind, text, step)

    def _speaker(self, quote: str) -> tuple[Kind, int]:
        """This is what keeps tool output from becoming a requirement."""
        view = self._view
        said: list[tuple[Kind, int, str]] = [
            ("requirement", turn.step, turn.text) for turn in reversed(view.turns) if turn.text.startswith("user: ")
        ]
        said += [("requirement", 0, view.task), ("rule", 0, view.instructions)]
        for kind, step, text in said:
            if _letters(quote).strip() and _letters(quote) in _letters(text):
                return kind, step
        raise Refused("Neither the user nor the instructions said those words. Copy them exactly, or save a fact.")


class _Speaker(Role):
    name = SPEAK

    def __init__(self, view: View) -> None:
        mode = view.spec.mode
        remind, advise, silent = (
            (_BRIEF_REMIND, _BRIEF_ADVISE, _BRIEF_SILENT) if view.spec.brief else (_REMIND, _ADVISE, _SILENT)
        )
        self.tools = (advise if mode == "advice" else remind, *[silent] * (mode != "always"))
        self.reminder = f"Call {' or '.join(tool.name for tool in self.tools)}."
        self.turns = view.spec.turns
        self.draft: Draft | None = None
        self._view = view

    def answer(self, call: ToolCall) -> str:
        why, text, cites = (call.arguments.get(name) or "" for name in ("why", "text", "cites"))
        keys = tuple(dict.fromkeys(re.findall(r"\w+", str(cites).lower())))
        draft = Draft(cut(text, 100_000) if isinstance(text, str) else "", keys, cut(str(why), NOTE_CHARS))
        if call.name == "remind" and (problem := flaw(draft, self._view) or wording_flaw(draft, self._view)):
            raise Refused(f"Not sent: {problem}.")
        self.draft, self.over = draft, True
        return "Noted."


async def keep(
    view: View, model: Model, scaffold: Scaffold | None = None, record: Record | None = None, seed: int = 0
) -> Edits:
    keeper = _Keeper(view)
    exchanges = await _conversation("keep", view, scaffold, record, seed).run(model, keeper)
    if not any(outcome.ok for each in exchanges for _, outcome in each.answers):
        raise _failure("edit of the bank", exchanges)
    return Edits(tuple(keeper.saved.values()), tuple(keeper.deleted), keeper.status)


async def speak(
    view: View, model: Model, scaffold: Scaffold | None = None, record: Record | None = None, seed: int = 0
) -> Draft:
    """Silence is a draft with no text."""
    speaker = _Speaker(view)
    exchanges = await _conversation("speak", view, scaffold, record, seed).run(model, speaker)
    if speaker.draft is None:
        raise _failure("decision", exchanges)
    return speaker.draft


def requests(view: View, scaffold: Scaffold | None = None) -> dict[str, Request]:
    """What a model would first be sent in each phase, by the phase's role."""
    roles: dict[str, Role] = {"keep": _Keeper(view), "speak": _Speaker(view)}
    return {
        role.name: Request(_conversation(phase, view, scaffold).messages, () if view.spec.brief else role.tools)
        for phase, role in roles.items()
    }


def _failure(wanted: str, exchanges: Sequence[Exchange]) -> WatcherFailed:
    problem = next((each.errors[0] for each in reversed(exchanges) if each.errors), "it called no tool")
    if any(each.truncated for each in exchanges):
        problem = "its reply was cut off by the output limit"
    return WatcherFailed(f"the watcher's model gave no usable {wanted}: {problem}")


def _conversation(
    phase: str, view: View, scaffold: Scaffold | None, record: Record | None = None, seed: int = 0
) -> Conversation:
    prompt = prompt_for(phase, scaffold).render(variables(view, speaking=phase == "speak"))
    return Conversation(*prompt, record, view.step, seed, lists_tools=not view.spec.brief)


def _text(call: ToolCall, name: str, limit: int = NOTE_CHARS) -> str:
    value = call.arguments.get(name)
    if not isinstance(value, str | int) or not (line := cut(str(value), 100_000)):
        raise Refused(f"{call.name} needs {name}, as text.")
    if len(line) > limit:
        raise Refused(f"{name} has {len(line):,} characters; the limit is {limit}. Shorten it, or split it.")
    return line


def _letters(text: str) -> str:
    """Models straighten quotes and drop bullets as they copy."""
    return " ".join(re.findall(r"\w+", text.casefold()))
