"""PLAN: before each step, consult memory, then commit to one action."""

from memknack.memory import Outcome, Refused
from memknack.models import Model, ToolCall
from memknack.roles.loop import Exchange, Role, text_tool
from memknack.roles.notebook import Notebook

MAX_VETOES = 2
ACT = text_tool("act", "Commit to one action, which ends your turn.", {"action": ""})


class _Planner(Role):
    name = "plan"
    reminder: str | None = "Call a tool. To finish, commit to an action with act."

    def __init__(self, notebook: Notebook) -> None:
        self.turns = notebook.scaffold.spec.roles["plan"].turns
        self.tools = (*notebook.tools("plan"), ACT)
        self.action: str | None = None
        self._notebook = notebook
        self._vetoes = 0

    def answer(self, call: ToolCall) -> str | Outcome:
        if call.name != ACT.name:
            return self._notebook.perform("plan", call)
        if self.action is not None:
            raise Refused("Not run: an action is already committed.")
        action = call.arguments["action"]
        if not isinstance(action, str | int) or not str(action).strip():
            raise Refused("act needs one argument, action, as text.")
        action = self._notebook.listed_form(str(action))
        if self._vetoes < MAX_VETOES and (veto := self._notebook.veto(action)):
            self._vetoes += 1
            self.turns += 1
            raise Refused(f"The action '{action}' was vetoed: {veto}\nChoose again.")
        self.action = action
        return "Committed."

    def stops(self, exchange: Exchange) -> bool:
        return self.action is not None


class _Consultant(_Planner):
    """The specialist's part of PLAN. It may look things up, and its wish to act only ends its part."""

    reminder = None
    hands_over = ACT.name


async def choose_action(notebook: Notebook, model: Model, specialist: Model | None = None) -> str | None:
    """The action that `model` commits to, or None if its turns ran out."""
    conversation = notebook.conversation("plan")
    if specialist is not None and notebook.tools("plan") and notebook.scaffold.spec.roles["plan"].specialist:
        await conversation.run(specialist, _Consultant(notebook))
    planner = _Planner(notebook)
    await conversation.run(model, planner)
    return planner.action
