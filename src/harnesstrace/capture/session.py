"""The state of a recording process: its settings, and where its spans go."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, MutableMapping
from typing import TYPE_CHECKING, Any, Final

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.environment.workspace import Workspace
from harnesstrace.capture.errors import attempt, guarded
from harnesstrace.capture.model_calls.conversations import Conversations
from harnesstrace.capture.patch.interceptor import Interceptor
from harnesstrace.capture.sinks import for_backends
from harnesstrace.capture.sinks.journal import Journal
from harnesstrace.capture.sinks.otlp_variables import is_wanted, name_other_exporters
from harnesstrace.capture.spans import backlog
from harnesstrace.capture.spans.live_span import LiveRun, Span
from harnesstrace.redaction import Redactor
from harnesstrace.semconv import Kind
from harnesstrace.settings.recorder import RecordingSettings

if TYPE_CHECKING:
    from harnesstrace.capture.sinks.otlp_export import Exporter

_RESUMABLE: Final = 1000
_PROVIDER_VARIABLE: Final = "OTEL_PYTHON_TRACER_PROVIDER"

active: Session | None = None


class Session:
    def __init__(self, settings: RecordingSettings) -> None:
        self.settings = settings
        self.process, self.since = os.getpid(), time.time_ns()
        self.redactor = Redactor(settings.redact)
        self.harmless: set[str] = set()
        """Names in which the redactor lately found nothing. Every call repeats the same few."""
        self.tool_names: set[str] = set()
        """Those that the harness offered or registered. Any other name is the model's own text."""
        self.journal = Journal(settings, self.lost) if settings.journal else None
        self.workspace = Workspace(settings) if settings.workspace else None
        self.conversations = Conversations(256)
        """Those that no run holds."""
        self.resumable: OrderedDict[Hashable, Span] = OrderedDict()
        self.shared_runs: MutableMapping[str, LiveRun] = weakref.WeakValueDictionary()
        """By id, the runs that work was sent from or has arrived from."""
        self.secret = os.urandom(16)
        """The keys of runs that began elsewhere are derived from it."""
        self.at_exit: dict[Hashable, Callable[[], object]] = {}
        self.listeners: list[Callable[[Span], object]] = []
        """Each is called with every span that ends."""
        self.exporting = True
        self.automatic = False
        """Started by a launcher, so that the program's own `instrument()` may still give settings."""
        self.interceptor: Interceptor | None = None
        self.open_calls: Any = None
        """Kept here by `tool_discovery/open_calls.py`."""
        self.lock = threading.RLock()
        self._exporter: Exporter | None = None
        self._exports: bool | None = None
        self._names_a_provider = _PROVIDER_VARIABLE in os.environ
        atexit.register(self.close)
        _sessions.add(self)

    def started(self, span: Span, announce: bool) -> None:
        if span.parent is None:
            self._exports, self._names_a_provider = None, _PROVIDER_VARIABLE in os.environ
        if self._may_have_a_provider() and not span.is_minor:
            _mirror(span)
        if announce and self.journal:
            self.journal.write(span, finished=False)

    def ended(self, span: Span) -> None:
        if self.journal:
            self.journal.write(span, finished=True)
        if self._exports is None:
            self._exports = self.exporting and is_wanted("traces")
            if self.exporting and span.mirror is None:
                name_other_exporters("traces")
        if self._exports or self._may_have_a_provider():
            self._pass_on(span)
        for listener in self.listeners:
            listener(span)

    def _may_have_a_provider(self) -> bool:
        """Say whether the application may have a TracerProvider, without importing OpenTelemetry to find out."""
        return self._names_a_provider or "opentelemetry.trace" in sys.modules

    @guarded
    def _pass_on(self, span: Span) -> None:
        if span.is_minor:
            host = for_backends.shown_parent(span)
            is_mirrored = host is not None and host.mirror is not None
            if not (is_mirrored or self._exports) or for_backends.fold(span, is_mirrored):
                return
            if is_mirrored:
                _mirror(span)
        if span.mirror:
            attempt(span.mirror.end, span)
        if self._exports and not (span.mirror and span.mirror.exported):
            self._export(span)

    def follow_settings(self) -> None:
        """Apply the settings again, after they have been made stricter."""
        self.redactor, self.harmless = Redactor(self.settings.redact), set()
        if self.journal and not self.settings.journal:
            journal, self.journal = self.journal, None
            journal.close()

    @guarded
    @own_io
    def flush(self, seconds: float) -> bool:
        delivered = backlog.wait(seconds) and (self._exporter is None or self._exporter.flush(seconds))
        if "opentelemetry.trace" in sys.modules:
            from harnesstrace.capture.sinks import app_provider

            return app_provider.flush(seconds) and delivered
        return delivered

    @own_io
    def stop_exporting(self) -> None:
        """Send what there is time for, and count the rest. A later span starts a new exporter."""
        if exporter := self._exporter:
            exporter.close()
            self._exporter = None

    @own_io
    def _export(self, span: Span) -> None:
        with self.lock:
            if self._exporter is None:
                from harnesstrace.capture.sinks.otlp_export import Exporter

                self._exporter = Exporter(self.lost)
            exporter = self._exporter
        exporter.add(span)

    @guarded
    def lost(self, reason: str, count: int, *, by_export: bool = False) -> None:
        """Record a loss in the journal, and send it to the backend unless the export itself failed."""
        span = Span(Kind.LOSS, reason, LiveRun(self), None)
        span.name, span.end_time = "harnesstrace loss", span.start_time
        span.attributes |= {semconv.LOSS_REASON: reason, semconv.LOSS_COUNT: count}
        if self.journal:
            self.journal.write(span, finished=True)
        if not by_export and is_wanted("traces"):
            self._export(span)

    def remember(self, key: Hashable, root: Span) -> None:
        with self.lock:
            self.resumable[key] = root
            if len(self.resumable) > _RESUMABLE:
                self.resumable.popitem(last=False)

    @guarded
    def close(self) -> None:
        atexit.unregister(self.close)
        while self.at_exit:
            attempt(self.at_exit.popitem()[1])
        backlog.wait()
        if self.journal:
            self.journal.close()  # It may have a loss to tell the backend.
        self.stop_exporting()
        if self.journal:
            self.journal.close()

    def _forked(self) -> None:
        self.process, self.lock, self._exporter, self.at_exit = os.getpid(), threading.RLock(), None, {}
        self.conversations = Conversations(256)
        if self.journal:
            self.journal.forked()
        if self.workspace:
            self.workspace = Workspace(self.settings)


def _mirror(span: Span) -> None:
    from harnesstrace.capture.sinks import app_provider

    span.mirror = attempt(app_provider.begin, span)


def _after_fork() -> None:
    for session in _sessions:
        session._forked()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
