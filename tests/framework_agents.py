"""One small agent in each framework. Its model is the strict mock of Chat Completions, and it has one tool."""

import json
from importlib import import_module

INSTRUCTIONS = "You run the shop's servers."
TAKEN = "error: port 8080 is taken"


def serve(port: int) -> str:
    """Starts the server."""
    return TAKEN if port == 8080 else f"listening on {port}"


class Framework:
    def __init__(self, url):
        self.url = f"{url}/v1"

    @property
    def adapter(self):
        return import_module(f"memknack.connect.{self.module}")

    def watcher(self, memory, *arguments, **options):
        return getattr(self.adapter, self.adapter.__all__[0])(memory, *arguments, **options)


class LangChain(Framework):
    module = "langchain"

    def model(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage, convert_to_openai_messages
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langchain_core.utils.function_calling import convert_to_openai_tool
        from openai import OpenAI

        client = OpenAI(base_url=self.url, api_key="none", max_retries=0)

        class Chat(BaseChatModel):
            _llm_type = "mock"

            def bind_tools(self, tools, **_):
                return self.bind(tools=list(map(convert_to_openai_tool, tools)))

            def _generate(self, messages, stop=None, run_manager=None, **options):
                sent = convert_to_openai_messages(messages)
                said = client.chat.completions.create(model="any", messages=sent, **options).choices[0].message
                calls = [
                    {"id": call.id, "name": call.function.name, "args": json.loads(call.function.arguments)}
                    for call in said.tool_calls or ()
                ]
                return ChatResult(generations=[ChatGeneration(message=AIMessage(said.content or "", tool_calls=calls))])

        return Chat()

    def agent(self, watcher, tools=(serve,), others=(), **options):
        from langchain.agents import create_agent

        return create_agent(self.model(), tools, system_prompt=INSTRUCTIONS, middleware=[*others, watcher], **options)

    def run(self, agent, prompt, after=None):
        return agent.invoke({"messages": [*(after["messages"] if after else ()), prompt]})

    async def arun(self, agent, prompt):
        return await agent.ainvoke({"messages": [prompt]})

    def history(self, result):
        return repr(result["messages"])


class PydanticAI(Framework):
    module = "pydantic_ai"

    def agent(self, watcher, tools=(serve,), others=(), model=None):
        from openai import AsyncOpenAI
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        client = AsyncOpenAI(base_url=self.url, api_key="none", max_retries=0)
        model = model or OpenAIChatModel("any", provider=OpenAIProvider(openai_client=client))
        return Agent(model, instructions=INSTRUCTIONS, tools=tools, capabilities=[*others, watcher])

    def run(self, agent, prompt, after=None):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        history = after and ModelMessagesTypeAdapter.validate_json(after.all_messages_json())
        return agent.run_sync(prompt, message_history=history)

    async def arun(self, agent, prompt):
        return await agent.run(prompt)

    def history(self, result):
        return repr(result.all_messages())


class OpenAIAgents(Framework):
    module = "openai_agents"

    def agent(self, watcher, tools=(serve,), model=None):
        import agents
        from openai import AsyncOpenAI

        agents.set_tracing_disabled(True)
        client = AsyncOpenAI(base_url=self.url, api_key="none", max_retries=0)
        tools = [tool if isinstance(tool, agents.FunctionTool) else agents.function_tool(tool) for tool in tools]
        model = model or agents.OpenAIChatCompletionsModel("any", client)
        return {
            "starting_agent": agents.Agent("shop", instructions=INSTRUCTIONS, tools=tools, model=model),
            "run_config": agents.RunConfig(call_model_input_filter=watcher, tracing_disabled=True),
            "hooks": watcher,
        }

    def run(self, agent, prompt, after=None):
        from agents import Runner

        history = after.to_input_list() if after else []
        return Runner.run_sync(**agent, input=[*history, {"role": "user", "content": prompt}])

    async def arun(self, agent, prompt):
        from agents import Runner

        return await Runner.run(**agent, input=prompt)

    def history(self, result):
        return repr(result.to_input_list())
