"""Answers each request of a replay from the recording, and notes where the run leaves it."""

from collections.abc import Collection
from pathlib import Path
from typing import Final

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, error
from harnesstrace.probe.replay.recording import Recording, hands_off, is_made_up
from harnesstrace.probe.replay.request_matching import earns_the_refusal, fit_of, outline_of
from harnesstrace.probe.scenarios.toolbox import finish
from harnesstrace.probe.targets.python import allowing
from harnesstrace.probe.trial_files import GIVEN, add_line
from harnesstrace.runs.model.run import ModelCall, ToolCall

ENDING: Final = "The recording ends here."
_MOST_STRAYS: Final = 20


class Player:
    def __init__(self, recording: Recording, folder: Path, safe: Collection[str], is_closed: bool = False) -> None:
        """`folder` is the replay's trial folder, and the tools in `safe` really run. `is_closed` is the sandbox's."""
        self._is_closed = is_closed
        self._recording, self._allows = recording, allowing(folder, {}, safe)
        self.folder, self.safe = folder, safe
        self._numbers = {each.span_id: number for number, each in enumerate(recording.requests, 1)}
        self._following: dict[str | None, list[ModelCall]] = {}
        for each in recording.requests:
            after = each.previous.span_id if each.previous and each.previous.span_id in self._numbers else None
            self._following.setdefault(after, []).append(each)
        self._ready = list(self._following.get(None, ()))
        """Those whose turn it may be."""
        self._most_calls = max(len(each.calls) for each in recording.requests)
        self.reached: set[str] = set()
        """The spans of the recorded requests that came again."""
        self.departures: list[str] = []
        self.requests = 0

    def __call__(self, request: Request) -> Reply:
        self.requests += 1
        outline, on_the_server = outline_of(request, self._most_calls), bool(request.parsed.previous_response_id)
        while fits := [
            (fit, each)
            for each in self._ready
            if (fit := fit_of(outline, each, on_the_server=on_the_server)).is_its_place
        ]:
            recorded = max(fits, key=lambda pair: (round(pair[0].likeness, 2), -self._numbers[pair[1].span_id]))[1]
            reply = self._recording.replies[recorded.span_id]
            if name := next((call.name for call in recorded.calls if not self._may_call(call, request)), None):
                self._ready.remove(recorded)
                return self._leave(
                    request, f"{name} cannot safely be replaced by a stub: put @harnesstrace.tool on it, or give --safe"
                )
            self._ready.remove(recorded)
            self._ready += self._following.get(recorded.span_id, ())
            self.reached.add(recorded.span_id)
            add_line(self.folder / GIVEN, recorded.span_id)
            if reply.failure is None or earns_the_refusal(request, recorded, reply.failure.overflow):
                return reply
        nearest = max(
            reversed(self._recording.requests), key=lambda each: fit_of(outline, each, on_the_server=False).likeness
        )
        return self._leave(request, f"it is not in the recording; the nearest there is {self._named(nearest)}")

    def _may_call(self, call: ToolCall, request: Request) -> bool:
        # A handoff or a made-up tool has no function to replace. Only the sandbox makes sure that none does harm.
        if self._is_closed and (hands_off(call) or (is_made_up(call) and call.name not in request.tools)):
            return True
        return self._allows(call.name, request)

    def _leave(self, request: Request, why: str) -> Reply:
        """Note that the run has left the recording, and give a final answer, so that it ends and can be scored."""
        self.departures.append(f"request {self.requests}: {why}")
        if len(self.departures) > _MOST_STRAYS:
            return error(400, ENDING)
        return finish(request, ENDING, lambda name: self._allows(name, request))

    def _named(self, recorded: ModelCall) -> str:
        calls = ", ".join(call.name for call in recorded.calls)
        what = "was refused" if recorded.refused else f"called {calls}" if calls else "was answered with text"
        return f"request {self._numbers[recorded.span_id]} (span {recorded.span_id}), which {what}"

    def left_out(self) -> list[str]:
        """Describe where the run ended before the recording did.

        Retries, side calls and stubbed tools' calls may be absent.
        """
        waiting = (each for each in self._ready if not each.side and each.span_id not in self._recording.inside_tools)
        missed = [each for each in waiting if not each.refused or each.next is not None]
        return [f"the run never sent {self._named(each)}" for each in missed[:1] if not self.departures]

    def unplayed_tools(self) -> set[str]:
        """Return the tools whose own model calls did not come again."""
        return {tool for span_id, tool in self._recording.inside_tools.items() if span_id not in self.reached}
