"""Starts a span of each kind, in its place in the run. Each gives None where nothing is being recorded."""

import functools
import os
import sys
import weakref
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from harnesstrace import semconv
from harnesstrace.capture import errors, session
from harnesstrace.capture.blocking_io import own_io, running_task
from harnesstrace.capture.patch import missing_hooks
from harnesstrace.capture.session import Session
from harnesstrace.capture.spans import code_locations, off_loop, span_context
from harnesstrace.capture.spans.labels import stored_label
from harnesstrace.capture.spans.live_span import SCOPES, TOOL_KINDS, LiveRun, Span
from harnesstrace.semconv import Kind, Status

LABELS_VARIABLE = "HARNESSTRACE_LABELS"
watched_tools: set[str] = set()
"""The names of the functions under `@tool`."""
watched_functions: "weakref.WeakSet[Any]" = weakref.WeakSet()
"""What `@tool` made of them."""
mcp_tools: set[str] = set()
"""The names that MCP servers have listed."""


def current() -> Span | None:
    span = span_context.current()
    return span if span is not None and span.run.session is session.active else None


def enclosing(*kinds: Kind) -> Span | None:
    span = current()
    return span.nearest(*kinds) if span else None


def running_tool() -> Span | None:
    """Return the tool's span in which this code runs, directly or in a job that the tool waits for."""
    span = current()
    while span is not None and span.kind is Kind.JOB:
        span = span.parent
    return span if span is not None and span.kind in TOOL_KINDS and not span.ended else None


def _named(kind: Kind, name: str, run: LiveRun, parent: Span | None) -> Span:
    span = Span(kind, name, run, parent)
    shown = span.clean(str(name))
    if kind in SCOPES:
        span.name = f"invoke_agent {shown}"
        span.attributes |= {semconv.OPERATION: "invoke_agent", semconv.AGENT_NAME: shown}
    elif kind in TOOL_KINDS:
        # One `execute_tool` for each call, so that backends count it once.
        inner = parent is not None and parent.kind in TOOL_KINDS and kind is Kind.EXECUTION
        span.name = f"{'run' if inner else 'execute_tool'} {shown}"
        span.attributes |= (
            {semconv.TOOL_NAME: shown} if inner else {semconv.OPERATION: "execute_tool", semconv.TOOL_NAME: shown}
        )
    else:
        span.name = f"{kind.value} {shown}".strip()
        span.attributes[semconv.NAME] = shown
    return span


def _root(state: Session, kind: Kind, name: str, labels: Mapping[str, Any], earlier: Span | None = None) -> Span:
    run = LiveRun(state, key=earlier.run.key if earlier else b"")
    span = _named(kind, name, run, None)
    if earlier:
        span.links, span.attributes[semconv.RESUMES_RUN] = ((earlier.run.trace_id, earlier.id),), earlier.run.id
        run.secrets = dict(earlier.run.secrets)
    span.attributes |= span_context.job_attempt.get() or {}
    span_context.last_root.set(span, share=True)
    mark_as_root(span, labels)
    return span


def mark_as_root(span: Span, labels: Mapping[str, Any]) -> None:
    run = span.run
    span.attributes |= {semconv.VERSION: semconv.FORMAT, semconv.RECORDING_SINCE: run.session.since}
    preset = (pair.partition("=") for pair in os.environ.get(LABELS_VARIABLE, "").split(","))
    run.labels |= {key.strip(): value.strip() for key, _, value in preset if value}
    label(span, {**run.labels, **labels})
    span.on_end(_close_root)


def label(span: Span, labels: Mapping[str, Any]) -> None:
    for key, value in labels.items():
        if value is not None:
            span.run.labels[key] = str(value)
            span.attributes[semconv.LABEL_PREFIX + span.clean(key)] = stored_label(span, key, str(value))


def _close_root(root: Span) -> None:
    if watched_tools:
        root.cannot_watch_tools = False  # These are watched by their decorator.
        root.tools(watched=watched_tools)
    root.set(semconv.MISSING_HOOKS, [" ".join(point) for point in list(missing_hooks.points)] or None)
    root.set(semconv.RECORDER_ERRORS, [" ".join(each) for each in list(errors.failures.items())] or None)
    if not root.run.implicit:
        root.run.conversations = None
        if workspace := root.run.session.workspace:
            for path, present in workspace.deliverables():
                file_event(root, path, "present" if present else "absent")
            note_files(root, root.run.session.settings.preserved)
            root.set(semconv.WORKSPACE_WATCHED, workspace.saw_all_of(root.run))


def note_files(span: Span, names: Iterable[str]) -> None:
    """Record those of these names that are files of the workspace, since an untouched file leaves no trace."""
    workspace = span.run.session.workspace
    for name in names:
        if workspace and workspace.has(name):
            file_event(span, name, "present")


def implicit_root(state: Session) -> Span:
    """Record the root of a conversation that nothing encloses."""
    span = _root(state, Kind.RUN, "conversation", {}).set(semconv.IMPLICIT, True)
    span.run.implicit = True
    span.start(announce=False).end(at=span.start_time)
    return span


def run(name: str, labels: Mapping[str, Any]) -> Span | None:
    if (state := session.active) is None:
        return None
    parent = current()
    if parent and not parent.run.implicit and (parent.run.absorbs or not _is_bare_run(parent)):
        span = _named(Kind.RUN, name, parent.run, parent)
        label(span, labels)
        return span.start()
    if parent and not _is_bare_run(parent):
        return _named(Kind.RUN, name, parent.run, parent).start()
    return _root(state, Kind.RUN, name, {**(parent.run.labels if parent else {}), **labels}).start()


def _is_bare_run(span: Span) -> bool:
    """Tell whether the span is a run, or a job that a run sent. A `run()` there is a run of its own."""
    if span.job is not None and span.job.is_durable:
        return False
    if span.kind is Kind.JOB and span.parent is not None:
        return _is_bare_run(span.parent)
    return span.kind is Kind.RUN


def agent(
    name: str,
    framework: str,
    *,
    task: Any = None,
    conversation: str | None = None,
    store: str | None = None,
    resumes: Hashable = None,
) -> Span | None:
    """Start the span of one top-level call of a framework. `framework` is the name of its distribution.

    `conversation` is the id that the application gave, and `store` names the object that holds the history.
    After a call that did not end well, the next with the same two takes its run up, and links to it. So does one that
    `resumes` the key which that call was given with `resumable`.
    """
    if (state := session.active) is None:
        return None
    parent, key = current(), (framework, store, conversation)
    with state.lock:
        earlier = state.resumable.pop(key, None) or state.resumable.pop(resumes, None)
    span = _named(Kind.AGENT, name, parent.run, parent) if parent else _root(state, Kind.AGENT, name, {}, earlier)
    span.cannot_watch_tools = framework in missing_hooks.libraries_without_tools()
    span.set(semconv.FRAMEWORK, framework).set(semconv.CONVERSATION_STORE, store)
    if conversation is not None:
        span.attributes[semconv.CONVERSATION_ID] = stored_label(span, semconv.CONVERSATION_ID, str(conversation))
    span.start().set(semconv.FRAMEWORK_VERSION, version_of(framework)).text(semconv.INPUT, task)
    span.at(code_locations.nearest(past_the_loop=True))
    if earlier is not None and (earlier.run is span.run or parent is None):
        event(Kind.RESUME, "", span)
    if conversation or store:
        resumable(span, key)
    return span


def resumable(span: Span, key: Hashable) -> None:
    def ended(span: Span) -> None:
        if span.attributes[semconv.STATUS] != Status.OK:
            span.run.session.remember(key, span)

    span.on_end(ended)


@functools.cache
@own_io
def version_of(distribution: str) -> str | None:
    from importlib import metadata

    return next((each.version for each in metadata.distributions(name=distribution, path=sys.path)), None)


def place() -> Span | None:
    """Return a new step's parent: the current span, or else the root of this code's last bare conversation."""
    if span := current():
        return span
    root = span_context.last_root.get()
    return root if root and root.run.implicit and root.run.session is session.active else None


def latest() -> Span | None:
    """Return the current span, or the framework's call that has just returned to this code."""
    root = span_context.last_root.get()
    return place() or (root if root and root.kind is Kind.AGENT and root.run.session is session.active else None)


def step(kind: Kind, name: str, parent: Span | None = None) -> Span | None:
    """Make a span that is not yet started, so that its start record can hold more."""
    parent = parent or place()
    return _named(kind, name, parent.run, parent) if parent else None


def event(kind: Kind, name: str, parent: Span | None = None, attributes: Mapping[str, Any] | None = None) -> None:
    """Record a step without duration, such as a handoff, a resume or a cancel."""
    if span := step(kind, name, parent):
        for key, value in (attributes or {}).items():
            span.set(key, value)
        span.start(announce=False).end()


def file_event(parent: Span, path: str, change: str, size: int | None = None, digest: str | None = None) -> None:
    facts = {semconv.FILE_PATH: path, semconv.FILE_CHANGE: change, semconv.FILE_SIZE: size, semconv.FILE_DIGEST: digest}
    event(Kind.FILE, path, parent, facts)


def tool_call(name: str, call_id: str | None = None, arguments: Any = None, parent: Span | None = None) -> Span | None:
    """Start the span of the harness's handling of one call: the recorded view."""
    return _tool(Kind.TOOL, name, call_id, arguments, parent)


def execution(
    name: str,
    arguments: Any = None,
    call_id: str | None = None,
    parent: Span | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Span | None:
    """Start the span of one run of a tool's function: the ran view. `facts` are attributes for its start record."""
    return _tool(Kind.EXECUTION, name, call_id, arguments, parent, facts)


def _tool(
    kind: Kind,
    name: str,
    call_id: str | None,
    arguments: Any,
    parent: Span | None,
    facts: Mapping[str, Any] | None = None,
) -> Span | None:
    if session.active and session.active.interceptor and not (parent or place()):
        parent = implicit_root(session.active)  # A tool with no span would get no stub.
    if (span := step(kind, name, parent)) is None:
        return None
    if name in watched_tools or name in mcp_tools:
        span.run.session.tool_names.add(name)
    span.attributes |= facts or {}
    span.set(semconv.TOOL_CALL_ID, call_id or None).start().text(semconv.TOOL_ARGUMENTS, arguments)
    if (workspace := span.run.session.workspace) and kind is Kind.EXECUTION:

        def note_changes() -> None:
            for change in workspace.tool_ended(span.run):
                file_event(span, *change)

        off_loop.run(lambda: workspace.tool_started(span.run), workspace.is_large)
        span.on_end(lambda _: off_loop.run(note_changes, workspace.is_large))
    return span


def subagent(name: str, task: Any = None, parent: Span | None = None) -> Span | None:
    """Start the span of a dispatch to a child, on the parent's side."""
    if (span := step(Kind.SUBAGENT, name, parent)) is None:
        return None
    running = running_task()
    owner = span.parent.nearest(*SCOPES) if span.parent else None
    if running and owner and not owner.ended:

        def parent_ended(_: Span) -> None:
            # A parent may cancel a child on its way out, without waiting for it to unwind.
            if not span.ended and running.cancelling():
                event(Kind.CANCEL, "", span)

        owner.on_end(parent_ended)
    return span.start().text(semconv.INPUT, task)


def delivery(dispatch: Span, why: str | None = None) -> None:
    """Record that a child's result is handed to its parent."""
    if span := step(Kind.DELIVERY, dispatch.subject, dispatch.parent):
        span.links = ((dispatch.run.trace_id, dispatch.id),)
        span.set(semconv.DISPATCH_ID, dispatch.id).set(semconv.HOLD_ENDED_BY, why).start(announce=False).end()


def context(name: str, kind: semconv.ContextKind | str = semconv.ContextKind.ASSEMBLY) -> Span | None:
    """Start the span of a step that assembles, trims, summarises or offloads context. Its model calls are no turns."""
    span = step(Kind.CONTEXT, name)
    return span and span.set(semconv.CONTEXT_KIND, str(kind)).start()


def hook(
    name: str,
    event: str | None = None,
    kind: semconv.HookKind | str = semconv.HookKind.HOOK,
    *,
    tool: str | None = None,
    call_id: str | None = None,
    arguments: Any = None,
    parent: Span | None = None,
) -> Span | None:
    """Start the span of a hook, middleware, guardrail or approval."""
    if (span := step(Kind.HOOK, name, parent)) is None:
        return None
    span.set(semconv.HOOK_KIND, str(kind)).set(semconv.HOOK_EVENT, event and str(event))
    span.set(semconv.TOOL_NAME, tool).set(semconv.TOOL_CALL_ID, call_id)
    return span.start().text(semconv.TOOL_ARGUMENTS, arguments)
