"""Builds a run in a few lines, through the real recorder but with no HTTP."""

import contextlib
import itertools
import json

from msgspec.structs import replace

import harnesstrace
from harnesstrace import recording, semconv
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture import session
from harnesstrace.capture.content import rendered
from harnesstrace.capture.starting import watched_tools
from harnesstrace.ingest import StoredSpan
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Settings, load_project

TASK = "Find out why the nightly build fails."
LOG = "".join(f"step {number:04} compiled without complaint\n" for number in range(300)) + "the linker is missing"
_ids = itertools.count(1)


def offer(name, description="A tool.", **properties):
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in properties.items()},
        "required": list(properties),
    }
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


class Chat:
    """One conversation of a hand-written harness. `messages` is what its next request holds."""

    def __init__(self, task=TASK, tools=None):
        self.messages = [{"role": "system", "content": "You are careful."}, {"role": "user", "content": task}]
        self.tools = tools or [offer("read"), offer("shell"), offer("write"), offer("delegate")]
        self.extra = {}

    def send(self, status, body):
        request = {"model": "test", "messages": self.messages, "tools": self.tools, **self.extra}
        if exchange := recording.model_exchange("/v1/chat/completions", json.dumps(request).encode()):
            exchange.finish(status, json.dumps(body).encode())

    def reply(self, message, finish):
        self.send(
            200,
            {
                "choices": [{"message": message, "finish_reason": finish}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5},
            },
        )
        self.messages.append({"role": "assistant", **message})

    def say(self, text="All done.", finish="stop"):
        self.reply({"content": text}, finish)
        return text

    def refuse(self, status, message="no"):
        self.send(status, {"error": {"message": message}})

    def ask_all(self, *calls, finish="tool_calls"):
        made = [
            {
                "id": f"call_{next(_ids)}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for name, given in calls
        ]
        self.reply({"tool_calls": made}, finish)
        return [each["id"] for each in made]

    def ask(self, name="read", arguments=None, finish="tool_calls"):
        (self.id,) = self.ask_all((name, arguments or {}), finish=finish)
        return self.id

    def show(self, text, id=None):
        self.messages.append({"role": "tool", "tool_call_id": id or self.id, "content": text})

    def tell(self, text, role="user"):
        self.messages.append({"role": role, "content": text})

    def call(self, result="fine", shown=None, name="read", **arguments):
        """A whole call: asked for, run, and shown as it was returned or as `shown` says."""
        self.ask(name, arguments)
        value = run_tool(name, result, **arguments)
        self.show(str(value) if shown is None else shown(value) if callable(shown) else shown)


def run_tool(name, result, /, **arguments):
    """`result` is a value, an exception to raise, or a function that does the tool's work."""

    def work(**_):
        if isinstance(result, Exception):
            raise result
        return result() if callable(result) else result

    try:
        return harnesstrace.tool(work, name=name)(**arguments)
    except Exception as error:
        return f"Error: {error}"


class Story(Chat):
    """A run. Give `policy` what the analyzer should be told."""

    def __init__(self, **settings):
        super().__init__()
        self.policy, self.contracts, self._settings = {}, (), settings
        self._recorded = []
        self.unfinished, self.afterwards = [], lambda: None

    @contextlib.contextmanager
    def told(self, **labels):
        harnesstrace.uninstrument()
        watched_tools.clear()
        harnesstrace.instrument(**self._settings)
        session.active.listeners.append(lambda span: self._recorded.append((span, dict(span.content))))
        try:
            with harnesstrace.run("story", **labels) as self.run:
                yield self
            self.afterwards()
        finally:
            harnesstrace.uninstrument()

    def end(self, text="All done."):
        self.run.returned(self.say(text))

    def spans(self, content=True):
        return [
            StoredSpan(
                s.run.trace_id,
                s.id,
                s.parent_id,
                s.name,
                s.start_time,
                s.end_time,
                dict(rendered(s.attributes, held, s.run.key, content << 30)),
            )
            for s, held in (*self._recorded, *((span.set(semconv.UNFINISHED, True), {}) for span in self.unfinished))
        ]

    def without(self, view):
        """The spans as a poorer recording would have them."""

        def changed(kind, **more):
            gone = more.pop("gone", ())
            return [
                replace(s, attributes={k: v for k, v in {**s.attributes, **more}.items() if k not in gone})
                if s.attributes[semconv.KIND] in kind
                else s
                for s in self.spans()
            ]

        if view == "content":
            return self.spans(content=False)
        if view == "returned":
            return changed(("run",), **{semconv.IMPLICIT: True}, gone=(semconv.RETURNED, semconv.RETURNED_TYPE))
        if view == "shown":
            return changed(("model",), **{semconv.INPUT_PARTIAL: True})
        if view == "usage":
            return changed(("model",), gone=(semconv.INPUT_TOKENS, semconv.OUTPUT_TOKENS))
        if view == "schemas":
            return changed(("model",), gone=(semconv.TOOL_DEFINITIONS,))
        if view == "ran and content":
            kept = {span.span_id for span in self.without("ran")}
            return [span for span in self.spans(content=False) if span.span_id in kept]
        kinds = {"ran": ("execution", "process", "file")}.get(view, (view,))
        unwatched = changed(("run",), gone=(semconv.WATCHED_TOOLS, semconv.WORKSPACE_WATCHED))
        return [span for span in unwatched if span.attributes[semconv.KIND] not in kinds]

    def report(self, spans=None):
        project = load_project()._replace(settings=Settings(policy=Policy(**self.policy), contracts=self.contracts))
        (run,) = Scorer(project).score(self.spans() if spans is None else spans).runs
        return run
