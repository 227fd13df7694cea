"""The scripted model: a server that answers as model APIs do, from a script."""

import asyncio
import itertools
import socket
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Gate, Reply, Script, error, say
from harnesstrace.probe.model.server import LoopbackServer
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.model_request import ABSENT, ModelRequest
from harnesstrace.wire.providers import providers_at, recognise
from harnesstrace.wire.providers.servers import SERVERS, server_for
from harnesstrace.wire.serving.server import HttpResponse

if TYPE_CHECKING:
    from aiohttp import web

DUMMY_KEY = "dummy-key"

_TELEMETRY_OFF = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class ScriptedModel:
    """Serves a script on loopback, from `start()` or inside `with`.

    A script is a sequence of replies, or a function from the request to a reply. Functions run one at
    a time on the server's thread, so they need no locks and must not block: use a `Gate` to wait.
    Call ids are numbered from 1; `id_mark` goes into each, to keep them apart from another server's.
    With `strict`, a request that the real provider would refuse gets HTTP 400, and does not reach the script.
    """

    def __init__(
        self, script: Script = (), *, port: int = 0, id_mark: str = "", strict: bool = False, keep_alive: bool = True
    ) -> None:
        self.requests: list[Request] = []
        self.replies: list[Reply] = []
        """The reply to each request, with call ids and usage filled in."""
        self.on_response: Callable[[Request, HttpResponse], None] | None = None
        """Called with each response's bytes, before they are sent."""
        self._port, self._id_mark, self.strict, self._keep_alive = port, id_mark, strict, keep_alive
        self._server: LoopbackServer | None = None
        self._arrived = threading.Condition()
        self._call_numbers = itertools.count(1)
        self._response_numbers = itertools.count(1)
        self._crash: Exception | None = None
        self.play(script)

    def play(self, script: Script) -> Self:
        """Replace the script and forget earlier requests, so that one server can serve many tests."""
        with self._arrived:
            self._steps = itertools.repeat(script) if callable(script) else iter(script)
            self.requests, self.replies = [], []
        return self

    def start(self) -> Self:
        self._server = self._server or LoopbackServer(self._handle, port=self._port)
        return self

    def stop(self) -> None:
        """Stop the server, and raise the first exception that the script raised."""
        if self._server:
            self._server.close()
        crash, self._crash, self._server = self._crash, None, None
        if crash:
            raise crash

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def _started(self) -> LoopbackServer:
        if not self._server:
            raise RuntimeError("the scripted model is not running: use `with ScriptedModel(...)` or start()")
        return self._server

    def accept_on(self, listening: socket.socket) -> None:
        """Serve this socket too, which may lie in another network namespace."""
        self._started.accept_on(listening)

    @property
    def port(self) -> int:
        return self._started.port

    @property
    def url(self) -> str:
        """The base URL for Anthropic, Gemini, Azure, Bedrock and Ollama clients."""
        return self._started.url

    @property
    def openai_url(self) -> str:
        """The base URL for OpenAI clients."""
        return f"{self.url}/v1"

    @property
    def env(self) -> dict[str, str]:
        """Variables that point clients here with a dummy key, and switch vendors' telemetry off."""
        variables = (item for server in SERVERS.values() for item in server.variables.items())
        return {
            **_TELEMETRY_OFF,
            **{name: value.format(url=self.url, key=DUMMY_KEY) for name, value in variables},
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        }

    def wait_for(self, count: int, timeout: float = 60) -> Request:
        """Block until `count` requests have arrived, and return the last of those."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} requests arrived in {timeout:g} s")
            return self.requests[count - 1]

    def _answer(self, request: Request) -> Reply:
        with self._arrived:
            request.index = len(self.requests)
            self.requests.append(request)
            reply = self._with_ids_and_usage(self._next_reply(request), request)
            self.replies.append(reply)
            self._arrived.notify_all()
        return reply

    def _next_reply(self, request: Request) -> Reply:
        if self.strict and (refusal := server_for(request).rules.check(request, self.replies)):
            return error(400, refusal)
        try:
            step = next(self._steps, None)
            if step is None:
                return error(400, f"The script has no reply for request {request.index + 1}.")
            reply = step(request) if callable(step) else step
            if not isinstance(reply, Reply | str):
                raise TypeError(f"a script must give a Reply or a string, not {reply!r}")
        except Exception as crash:
            self._crash = self._crash or crash
            return error(400, f"The script raised {crash!r}")
        return say(reply) if isinstance(reply, str) else reply

    def _with_ids_and_usage(self, reply: Reply, request: Request) -> Reply:
        prefix = server_for(request).call_id_prefix
        calls = tuple(
            call if call.id is not None else replace(call, id=f"{prefix}_{self._id_mark}{next(self._call_numbers):04}")
            for call in reply.calls
        )
        size = len(reply.text) + sum(len(call.arguments) for call in calls)
        return replace(reply, calls=calls, usage=reply.usage or (len(request.raw) // 4 + 1, size // 4 + 1))

    async def _handle(self, http: "web.Request") -> "web.StreamResponse":
        from aiohttp import web

        raw = await http.read()
        if http.method == "POST" and http.path.endswith("/count_tokens"):
            return web.json_response({"input_tokens": len(raw) // 4 + 1})
        providers = providers_at(http.path) if http.method == "POST" else ()
        if not providers or providers[0].api not in SERVERS:
            return web.json_response({"error": {"message": f"No model API at {http.path}"}}, status=404)
        if not isinstance(body := loads_or(raw), dict):
            return web.json_response({"error": {"message": "The body is not a JSON object."}}, status=400)
        # A test of a client's transport need not send messages.
        empty = ModelRequest(None, bool(body.get("stream")), [], ABSENT)
        provider, parsed = recognise(http.path, raw) or (providers[0], empty)
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(provider.api, http.path, body, parsed, raw, headers)
        reply = self._answer(request)
        response = server_for(request).respond(request, reply, next(self._response_numbers))
        if self.on_response:
            self.on_response(request, response)
        return await _send(http, reply, response, self._keep_alive)


async def _send(http: "web.Request", reply: Reply, response: HttpResponse, keep_alive: bool) -> "web.StreamResponse":
    from aiohttp import web

    out = web.StreamResponse(status=response.status, headers=response.headers)
    if not keep_alive:
        out.force_close()
    await _wait_at(None if reply.midway else reply.gate)
    try:
        await out.prepare(http)
        for chunk in response.opening:
            await out.write(chunk)
        await _wait_at(reply.gate)
        for chunk in response.closing:
            await out.write(chunk)
        if reply.ending == "dropped" and http.transport:
            http.transport.close()
        else:
            await out.write_eof()
    except ConnectionError:
        pass  # A client may stop reading at any point.
    return out


async def _wait_at(gate: Gate | None) -> None:
    if gate:
        gate.reached.set()
        await asyncio.shield(asyncio.wrap_future(gate.released))
