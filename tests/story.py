"""A story that also has settings, contracts and a journal, and can be seen as a poorer recording would have it."""

import contextlib

from msgspec.structs import replace

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture import session
from harnesstrace.capture.spans.content import rendered
from harnesstrace.capture.spans.tracer import watched_tools
from harnesstrace.ingest import StoredSpan
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Settings, load_project
from harnesstrace.testing import Chat

LOG = "".join(f"step {number:04} compiled without complaint\n" for number in range(300)) + "the linker is missing"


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
        harnesstrace.instrument(find_tools=False, **self._settings)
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
