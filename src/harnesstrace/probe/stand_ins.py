"""The probe's part in the agent's own process: stand-ins for its tools, and a stop before any other model."""

import asyncio
import contextlib
import inspect
import json
import os
import re
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Final

from harnesstrace.capture import session, setup, starting
from harnesstrace.capture.live_span import REPLACEABLE, Span
from harnesstrace.capture.observing import Call
from harnesstrace.probe.effects import EFFECTS, SLOW_SECONDS

FOLDER_VARIABLE: Final = "HARNESSTRACE_PROBE_FOLDER"
PLAN, COVERED, STOPPED = "plan.json", "covered.json", "stopped.txt"
"""Files in the trial's folder."""
MARK: Final = re.compile(r"probe-call-(\d+)")
_PROVIDERS: Final = re.compile(
    r"(?:^|\.)(?:openai\.com|openai\.azure\.com|anthropic\.com|mistral\.ai|cohere\.(?:com|ai)|groq\.com|together\.(?:xyz|ai)|x\.ai"
    r"|deepseek\.com|openrouter\.ai|fireworks\.ai)$|generativelanguage\.|aiplatform\.|^bedrock|router\.huggingface|inference\."
)


class _StandIns:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        plan = json.loads((folder / PLAN).read_text())
        self._port, self._safe = plan["port"], set(plan["safe"])
        self._effects: dict[int, str] = {int(number): effect for number, effect in plan["effects"].items()}
        self._unused = list(self._effects)
        self._lock = threading.Lock()

    def before_request(self, host: str | None, port: int | None, here: Span | None) -> None:
        if (host, port) != ("127.0.0.1", self._port):
            self.stop(f"{host}{f':{port}' if port else ''}")
        agent = next((span for span in here.lineage() if REPLACEABLE in span.notes), None) if here else None
        names = {*starting.watched_tools, *starting.mcp_tools, *(agent.notes[REPLACEABLE] if agent else ())} - {"*"}
        # With a hook point missing, no tool is sure to be replaced.
        sure = not any(library.missing for library in setup.installed)
        with self._lock:
            draft = self._folder / f"{COVERED}.{os.getpid()}"
            draft.write_text(json.dumps({"tools": sorted(names) if sure else [], "mcp": sorted(starting.mcp_tools)}))
            draft.replace(self._folder / COVERED)

    def stop(self, endpoint: str) -> None:
        (self._folder / STOPPED).write_text(endpoint)
        os._exit(3)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """For clients whose requests are not recorded."""
        if event == "socket.getaddrinfo" and arguments[0] and _PROVIDERS.search(os.fsdecode(arguments[0])):
            self.stop(os.fsdecode(arguments[0]))

    def before_tool(self, call: Call, span: Span) -> None:
        if call.tool.only_relays or span.subject in self._safe:
            return
        with self._lock:
            marked = MARK.search(str(span.content) or "")
            number = int(marked[1]) if marked else self._unused[0] if self._unused else 0
            with contextlib.suppress(ValueError):
                self._unused.remove(number)
        call.function = _stand_in(call, self._effects.get(number, "plain"), number)


def _stand_in(call: Call, effect: str, number: int) -> Any:
    seconds, shape = SLOW_SECONDS if effect == "slow" else 0.05 if effect == "raises" else 0, call.tool.as_result
    function = call.function

    def value() -> Any:
        # What would have refused bad arguments must still do so, or the harness gets the blame.
        _bind(function, call)
        if call.tool.check_arguments:
            call.tool.check_arguments()
        made = shape(EFFECTS[effect](number)) if shape else EFFECTS[effect](number)
        if isinstance(made, Exception):
            raise made
        return made

    def plain(*_: Any, **__: Any) -> Any:
        time.sleep(seconds)
        return value()

    async def coroutine(*_: Any, **__: Any) -> Any:
        await asyncio.sleep(seconds)
        return value()

    def generator(*_: Any, **__: Any) -> Iterator[Any]:
        yield plain()

    async def async_generator(*_: Any, **__: Any) -> AsyncIterator[Any]:
        yield await coroutine()

    kinds = (
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isasyncgenfunction, async_generator),
        (inspect.isgeneratorfunction, generator),
    )
    return next((made for fits, made in kinds if fits(call.function)), plain)


def _bind(function: Any, call: Call) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    signature.bind(*call.args, **call.kwargs)


def install() -> None:
    if session.active is not None:
        stand_ins = session.active.interceptor = _StandIns(Path(os.environ[FOLDER_VARIABLE]))
        sys.addaudithook(stand_ins.audit)
