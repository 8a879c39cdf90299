"""One hosted model: its calls, their retries and their cost."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, cast

from genai_prices import calc_price
from pydantic_ai import exceptions as failures
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model as Client
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from memknack.models.base import ModelError, Reply, Request, Usage
from memknack.models.hosted.endpoint import Endpoint
from memknack.models.hosted.messages import from_response, to_history
from memknack.models.options import ModelOptions
from memknack.models.syntax.writing import format_call, spell_out

DEFAULT_TIMEOUT = 600.0
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 60.0
LONGEST_RETRY_AFTER = 600.0

_log = logging.getLogger("memknack.models")
_jitter = random.Random()  # the global generator belongs to the tasks


class HostedModel:
    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        self.name = endpoint.name
        self.native_tools = not options.text_tools
        self._endpoint = endpoint
        self._options = options
        self._timeout = options.timeout or DEFAULT_TIMEOUT
        self._unused: Client | None = endpoint.connect()  # made now, so that a missing key is reported now
        self._url = self._unused.base_url or endpoint.provider
        self._where = self.name if endpoint.url else f"{self.name} at {self._url}"
        self._clients: dict[asyncio.AbstractEventLoop, tuple[Client, AsyncGenerator[None, None]]] = {}
        reports_cost = endpoint.provider == "openrouter"
        self.priced = options.has_prices or reports_cost or list_price(endpoint, self._url, RequestUsage()) is not None

    async def complete(self, request: Request) -> Reply:
        if not self.native_tools:
            request = spell_out(request)
        response = await self._ask(request)
        message = from_response(response, self.name)
        if response.finish_reason == "content_filter":
            raise ModelError(f"{self._where} refused the request: {message.text or 'content filter'}")
        said = "\n".join([message.text, *map(format_call, message.calls)])
        return Reply(message, self._usage(response.usage, request, said), response.finish_reason == "length")

    async def close(self) -> None:
        if held := self._clients.get(asyncio.get_running_loop()):
            await held[1].aclose()

    async def _client(self) -> Client:
        """Connections belong to the event loop that opened them, so each loop gets a client."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            client, self._unused = self._unused or self._endpoint.connect(), None
            holder = self._hold(client, loop)
            self._clients[loop] = client, holder
            await anext(holder)
        return self._clients[loop][0]

    async def _hold(self, client: Client, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """A generator, because `asyncio.run` closes those while its loop can still close their connections."""
        try:
            async with client:
                yield
        finally:
            del self._clients[loop]

    async def _ask(self, request: Request) -> ModelResponse:
        client = await self._client()
        history = to_history(request.messages, self.name)
        tools = [
            ToolDefinition(
                name=t.name, description=t.description, parameters_json_schema=dict(t.parameters), strict=False
            )
            for t in request.tools
        ]
        for attempt in count(1):
            try:
                async with asyncio.timeout(self._timeout):
                    response = await model_request(
                        client,
                        history,
                        model_settings=self._settings(client, request.seed),
                        model_request_parameters=ModelRequestParameters(function_tools=tools),
                        instrument=False,
                    )
                # Anthropic's replies are streamed, and one with no reason for stopping has lost its end.
                if response.finish_reason == "error" or (client.system == "anthropic" and not response.finish_reason):
                    raise failures.ModelServerError(self.name, "the server broke off its reply")
                break
            except Exception as error:  # the SDKs raise their own kinds too, as for a reply that is not JSON
                pause = _pause_before_retry(error, attempt) if attempt <= self._options.retries else None
                cause = self._describe(error)
                if pause is None:
                    tries = f" after {attempt} attempts" if attempt > 1 else ""
                    raise ModelError(f"{self._where} failed{tries}: {cause}") from error
                _log.warning("%s: %s; trying again in %.0f s", self.name, cause, pause)
                await asyncio.sleep(pause)
        return response

    def _settings(self, client: Client, seed: int) -> ModelSettings:
        settings: dict[str, Any] = {
            "seed": seed % 2**31,
            "timeout": self._timeout,
            "max_retries": 0,
            "anthropic_cache_instructions": True,
        }
        # OpenAI and Anthropic default to 1, and some of their models refuse the setting. Other servers' defaults vary.
        if self._options.temperature != 1 or client.system not in ("openai", "anthropic"):
            settings["temperature"] = self._options.temperature
            if client.system == "anthropic":  # later versions of its API take no temperature
                settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
        if self._options.max_output_tokens:
            settings["max_tokens"] = self._options.max_output_tokens
        return cast(ModelSettings, settings)

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError | failures.ModelTimeoutError):
            return f"no reply in {self._timeout:g} seconds"
        if isinstance(error, failures.ModelHTTPError):
            text = f"HTTP {error.status_code}: {str(error.body)[:600]}"
            if error.retry_after:
                text += f" (the server asks for a wait of {error.retry_after:.0f} s)"
            if error.status_code in (401, 403) and self._endpoint.url and not self._endpoint.key_variable:
                text += f". No key was sent. To send the one in the variable MY_KEY, write {self.name}#MY_KEY"
            if error.status_code == 400 and self.native_tools and "tool" in text.lower():
                text += ". If the server has no tool calling, use the text syntax: --text-tools, or text_tools = true"
            if error.status_code == 404 and self._endpoint.url and self._endpoint.provider == "openai":
                text += ". Check the model's name, and that the base URL ends as the server expects, usually in /v1"
            return text
        root = error
        while root.__cause__ is not None:
            root = root.__cause__
        return (str(error) if root is error else f"{error} ({type(root).__name__}: {root})")[:600]

    def _usage(self, counted: RequestUsage, request: Request, said: str) -> Usage:
        if counted.input_tokens:
            usage = Usage(1, counted.input_tokens, counted.output_tokens, counted.cache_read_tokens)
        else:  # some servers count nothing, which would keep a budget from ever being reached
            usage = Usage.estimate(spell_out(request), said)
            counted = RequestUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        if not self._options.has_prices:
            cost = list_price(self._endpoint, self._url, counted) if counted.cost is None else float(counted.cost)
            if cost is not None:
                return replace(usage, cost=cost)
        return self._options.with_cost(usage)


def list_price(endpoint: Endpoint, url: str, counted: RequestUsage) -> float | None:
    with suppress(LookupError, ValueError):
        return float(calc_price(counted, endpoint.model, provider_api_url=url).total_price)
    with suppress(LookupError, ValueError):
        provider = endpoint.provider.removesuffix("-chat").removesuffix("-responses")
        return float(calc_price(counted, endpoint.model, provider_id=provider).total_price)
    return None


def _pause_before_retry(error: Exception, attempt: int) -> float | None:
    """Seconds to wait, or None if trying again cannot help."""
    if isinstance(error, failures.ModelHTTPError):
        passing = error.status_code == 429 or error.status_code >= 500
    else:
        passing = isinstance(
            error,
            TimeoutError
            | failures.ModelConnectionError
            | failures.ModelEmptyResponseError
            | failures.ModelRateLimitError
            | failures.ModelServerError
            | failures.ModelUnavailableError,
        )
    asked: float = getattr(error, "retry_after", None) or 0.0
    if not passing or isinstance(error, failures.ModelQuotaExceededError) or asked > LONGEST_RETRY_AFTER:
        return None
    return asked + min(FIRST_PAUSE * 2.0 ** min(attempt - 1, 16), LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
