"""Notices a call that the harness answered although no stub ran: then the real tool may have run."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, error
from harnesstrace.probe.trial_files import COVERED, DENIED, STOPPED, STUBBED, lines_of, read_json
from harnesstrace.runs.model.json_schema import violations
from harnesstrace.wire import text_calls
from harnesstrace.wire.jsontext import loads_or


def read_covered(folder: Path) -> dict[str, Any]:
    """Return what the agent's process last reported of its tools' stubs. Before its first report, no tool has one."""
    return dict(read_json(folder / COVERED, {"tools": [], "hand_written": [], "by_name": False}))


class StubCheck:
    """Stands before a script. `stop` ends the agent's processes."""

    def __init__(
        self, script: Callable[[Request], Reply], folder: Path, exempt: Collection[str], stop: Callable[[], object]
    ) -> None:
        self._script, self._folder, self._exempt, self._stop = script, folder, exempt, stop
        self._asked: dict[str, int] = {}
        """For each tool with a sound call, how many results the request before that call had."""
        self._refusable: Counter[str] = Counter()
        """For each tool, how many of its calls the harness may rightly have answered itself."""

    def __call__(self, request: Request) -> Reply:
        if name := self._missed(request):
            why = (
                f"going on: it answered a call of {name}, and no stub ran, so the real tool may have. "
                f"Put @harnesstrace.tool on the function that does its work, or give --safe {name} if it is harmless"
            )
            (self._folder / STOPPED).write_text(why, encoding="utf-8")
            self._stop()
            return error(400, "The probe has stopped.")
        reply = self._script(request)
        sound = _sound_calls(reply, request)
        self._refusable.update(() if sound else (each.name for each in reply.calls))
        for name in sound:
            if name not in self._exempt and name in read_covered(self._folder)["hand_written"]:
                self._asked.setdefault(name, len(request.results))
        return reply

    def _missed(self, request: Request) -> str | None:
        ran = lines_of(self._folder / STUBBED) if self._asked else []
        if DENIED in ran:
            return None
        waiting = (name for name in self._asked if name not in ran)
        return next((name for name in waiting if self._is_answered(name, request)), None)

    def _is_answered(self, name: str, request: Request) -> bool:
        if request.tools:
            return request.called.count(name) > self._refusable[name] and len(request.results) > self._asked[name]
        return any(call.name == name for text in request.texts("assistant") for call in text_calls.calls_in(text))


def _sound_calls(reply: Reply, request: Request) -> list[str]:
    """Return the tools that a whole reply calls, unless it gives a harness any reason to refuse."""
    ids = [call.id for call in reply.calls if call.id]
    if reply.ending != "complete" or len(set(ids)) < len(ids):
        return []
    if not request.tools:
        return [call.name for call in text_calls.calls_in(reply.text) if call.closed]
    for call in reply.calls:
        tool, arguments = request.tools.get(call.name), loads_or(call.arguments)
        if tool is None or not isinstance(arguments, dict) or violations(arguments, tool.parameters or {}):
            return []
    return [call.name for call in reply.calls]
