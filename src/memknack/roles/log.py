"""LOG: after each step, record what is worth keeping."""

from memknack.memory import Outcome
from memknack.models import Model, ToolCall
from memknack.roles.loop import Exchange, Role, text_tool
from memknack.roles.notebook import Notebook

DONE = text_tool("done", "Finish. It may follow your other calls in the same reply.", {})


class _Log(Role):
    name = "log"

    def __init__(self, notebook: Notebook) -> None:
        self.turns = notebook.scaffold.spec.roles["log"].turns
        self.tools = (*notebook.tools("log"), DONE)
        self._notebook = notebook

    def answer(self, call: ToolCall) -> str | Outcome:
        return "Noted." if call.name == DONE.name else self._notebook.perform("log", call)

    def stops(self, exchange: Exchange) -> bool:
        return exchange.sound and exchange.called(DONE.name)


async def keep_notes(notebook: Notebook, model: Model) -> None:
    if "log" in notebook.scaffold.spec.roles:
        await notebook.conversation("log").run(model, _Log(notebook))
