"""Tests for criteria of your own: tell a run in a few lines, and ask for the verdict on it.

    with Story() as story:
        story.call("a very long result", shown="a very")
        story.end()
    assert story.verdict("context/truncation-disclosed").verdict == "fail"

A story goes through the real recorder, with no network, no journal and no settings file. `replay` makes a recorded
run a regression test of your harness, and `play_scenario` one that the fuzzer has saved. `check_snapshot`
fails on any change in its behaviour.
"""

import contextlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final, Self

from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.test_run import as_read
from harnesstrace.capture import api
from harnesstrace.capture.model_calls.exchange import model_exchange
from harnesstrace.capture.setup import session_apart
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.engine import CRASHED
from harnesstrace.ingest import StoredSpan
from harnesstrace.probe.replay.approvals import Approval
from harnesstrace.probe.replay.in_process import replay
from harnesstrace.probe.scenario_test import play_scenario
from harnesstrace.probe.snapshot_test import check_snapshot
from harnesstrace.scoring.report_model import RunReport, RunVerdict
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project, Settings
from harnesstrace.wire.jsontext import as_text

__all__ = ["Approval", "Chat", "Story", "check_snapshot", "offer", "play_scenario", "replay", "run_tool"]

TASK: Final = "Find out why the nightly build fails."
_ids = itertools.count(1)


def offer(name: str, description: str = "A tool.", **parameters: str) -> dict[str, Any]:
    """Make a tool's definition, with each parameter's JSON type."""
    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def run_tool(name: str, result: Any, /, **arguments: Any) -> Any:
    """Run a tool. `result` is its value, an exception for it to raise, or a function that does its work."""

    def work(**_: Any) -> Any:
        if isinstance(result, Exception):
            raise result
        return result() if callable(result) else result

    try:
        return api.tool(work, name=name)(**arguments)
    except Exception as error:
        return f"Error: {error}"


class Chat:
    """One conversation, as OpenAI Chat Completions has it. `messages` is what its next request will hold."""

    def __init__(self, task: str = TASK, tools: list[dict[str, Any]] | None = None) -> None:
        self.messages: list[dict[str, Any]] = [
            {"role": "system", "content": "You are careful."},
            {"role": "user", "content": task},
        ]
        self.tools = tools or [offer("read"), offer("shell"), offer("write"), offer("delegate")]
        self.extra: dict[str, Any] = {}
        """Further fields of each request."""
        self.usage: dict[str, Any] = {"prompt_tokens": 10, "completion_tokens": 5}
        """What the provider reports for each."""
        self.id = ""
        """Of the call that was last asked for."""

    def _send(self, status: int, body: dict[str, Any]) -> None:
        request = {"model": "test", "messages": self.messages, "tools": self.tools, **self.extra}
        if exchange := model_exchange("/v1/chat/completions", json.dumps(request).encode()):
            exchange.finish(status, json.dumps(body).encode())

    def reply(self, message: dict[str, Any], finish: str) -> None:
        """Send the request, and have the model give this message."""
        self._send(200, {"choices": [{"message": message, "finish_reason": finish}], "usage": self.usage})
        self.messages.append({"role": "assistant", **message})

    def say(self, text: str = "All done.", finish: str = "stop") -> str:
        self.reply({"content": text}, finish)
        return text

    def refuse(self, status: int, message: str = "no") -> None:
        """Send the request, and have the provider answer with an error."""
        self._send(status, {"error": {"message": message}})

    def ask_all(self, *calls: tuple[str, Any], finish: str = "tool_calls") -> list[str]:
        """The model asks for these tools, each with its arguments as a value or as raw text. Gives their ids."""
        ids = [f"call_{next(_ids)}" for _ in calls]
        functions = ({"name": name, "arguments": as_text(given)} for name, given in calls)
        made = [{"id": id, "type": "function", "function": each} for id, each in zip(ids, functions, strict=True)]
        self.reply({"tool_calls": made}, finish)
        return ids

    def ask(self, name: str = "read", arguments: Any = None, finish: str = "tool_calls") -> str:
        (self.id,) = self.ask_all((name, arguments or {}), finish=finish)
        return self.id

    def show(self, text: str, id: str | None = None) -> None:
        """Put a call's result into the next request."""
        self.messages.append({"role": "tool", "tool_call_id": id or self.id, "content": text})

    def tell(self, text: str, role: str = "user") -> None:
        self.messages.append({"role": role, "content": text})

    def call(
        self,
        result: Any = "fine",
        shown: str | Callable[[Any], str] | None = None,
        name: str = "read",
        **arguments: Any,
    ) -> None:
        """A whole call: asked for, run, and shown as it was returned or as `shown` says."""
        self.ask(name, arguments)
        value = run_tool(name, result, **arguments)
        self.show(str(value) if shown is None else shown if isinstance(shown, str) else shown(value))


class Story(Chat):
    """One run, told inside `with`. `policy` has the keys of the `[policy]` table."""

    def __init__(self, task: str = TASK, tools: list[dict[str, Any]] | None = None, **policy: Any) -> None:
        super().__init__(task, tools)
        self.policy = policy
        self._spans: list[StoredSpan] = []

    def __enter__(self) -> Self:
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(session_apart()).listeners.append(lambda span: self._spans.append(as_read(span)))
        self.run = self._stack.enter_context(api.run("story"))
        """The block of `harnesstrace.run()`, for `declare`, `returned` and the rest."""
        return self

    def __exit__(self, *raised: Any) -> None:
        self._stack.__exit__(*raised)

    def end(self, text: str = "All done.") -> None:
        """The model gives its answer, and the harness returns it."""
        self.run.returned(self.say(text))

    def report(self, *criteria: Criterion) -> RunReport:
        """Return the run's entry in a report, from the catalogue and these criteria."""
        project = Project(Settings(policy=Policy(**self.policy)), Path.cwd(), Path.cwd())
        (run,) = Scorer(project, extra=criteria).score(self._spans).runs
        return run

    def verdict(self, criterion: Criterion | str) -> RunVerdict:
        """Return a criterion's verdict, with `verdict`, `layer`, `message`, `evidence`, `basis` and `challenged`.

        `unexplained` marks an unexplained difference. A crash is raised.
        """
        id, own = (criterion, ()) if isinstance(criterion, str) else (criterion.id, (criterion,))
        found = [each for each in self.report(*own).verdicts if each.criterion == id]
        if not found:
            raise LookupError(f"no criterion is called {id!r}")
        if found[0].message.startswith(CRASHED):
            raise AssertionError(found[0].message)
        return next((each for each in found if each.verdict == "fail"), found[0])
