import pytest
from framework_agents import LangChain, OpenAIAgents, PydanticAI
from mock_providers import Say, mock_provider


@pytest.fixture(autouse=True)
def untraced(offline, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1")


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("memknack.connect.live.conversations._PATIENCE", 60)


def stubborn(request):
    """Tries the same port until it is reminded, or has tried four times."""
    messages = request["messages"]
    last = str(messages[-1]["content"])
    if "listening" in last or "Thanks" in last or sum(message["role"] == "tool" for message in messages) > 3:
        return Say("Done.")
    return Say(calls=[("serve", {"port": 8081 if "<reminder" in last else 8080})])


@pytest.fixture
def provider():
    """Set its `respond` for another model."""
    with mock_provider(lambda request: server.respond(request)) as server:
        server.respond = stubborn
        yield server
    assert server.refusals == []


@pytest.fixture(params=[LangChain, PydanticAI, OpenAIAgents])
def framework(request, provider):
    return request.param(provider.url)
