"""Records a Temporal workflow and its activities as one run. The position travels in a header of its own."""

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Span

library = Instrumentation("temporalio", "1.38")
_HEADER = "harnesstrace-context"
_JSON = b"json/plain"
_WORKFLOWS = "temporalio.worker._workflow_instance"
_SANDBOX = "temporalio.worker.workflow_sandbox._importer"
_hides_payloads = False
"""A client here has a codec. It keeps the application's data from the server, and does not cover headers."""


class _Workflow(recording.Workflow):
    instance: Any

    def replayed_time(self) -> int | None:
        return self.instance.workflow_time_ns() if self.instance.workflow_is_replaying() else None

    def is_put_aside(self, span: Span) -> bool:
        return bool(self.instance._deleting)


def _add_header(input: Any, *, opens_run: bool = False) -> None:
    if carrier := recording.trace_headers(labels=not _hides_payloads, opens_run=opens_run):
        payload = sys.modules["temporalio.api.common.v1"].Payload
        header = payload(metadata={"encoding": _JSON}, data=json.dumps(carrier).encode())
        input.headers = {**input.headers, _HEADER: header}


def _read_header(headers: Mapping[str, Any]) -> dict[str, str]:
    header = headers.get(_HEADER)
    return dict(json.loads(header.data)) if header is not None and header.metadata.get("encoding") == _JSON else {}


@library.around("temporalio.client", "Client.__init__")
def _client(call: Call) -> Iterator[None]:
    global _hides_payloads
    yield None
    if call.error is None and call.instance.data_converter.payload_codec is not None:
        _hides_payloads = True


@library.around("temporalio.client._impl", "_ClientImpl.start_workflow")
@library.around(_WORKFLOWS, "_WorkflowOutboundImpl.start_child_workflow")
def _start_workflow(call: Call) -> Iterator[None]:
    if not (input := call.argument("input")).cron_schedule:  # Each of its runs would join this one, for ever.
        _add_header(input)
        yield None


@library.around(_WORKFLOWS, "_WorkflowOutboundImpl.start_activity", "_WorkflowOutboundImpl.start_local_activity")
def _start_activity(call: Call) -> Iterator[None]:
    _add_header(call.argument("input"), opens_run=True)
    yield from ()


@library.around(_WORKFLOWS, "_WorkflowInboundImpl.execute_workflow")
def _execute_workflow(call: Call) -> Iterator[Span | None]:
    workflow = _workflow_of(call.instance._instance)
    yield workflow
    if workflow is not None and type(call.error).__name__ == "_ContinueAsNewError":
        workflow.end()


@library.around(_WORKFLOWS, "_WorkflowInboundImpl.handle_signal", "_WorkflowInboundImpl.handle_update_handler")
def _handle_message(call: Call) -> Iterator[Span | None]:
    call.keep_open = True
    yield _workflow_of(call.instance._instance)


def _workflow_of(instance: Any) -> _Workflow | None:
    """Return the span of this pass through the workflow. A signal's handler may be the first to ask."""
    if (workflow := vars(instance).get("_harnesstrace")) is None:
        info = instance._info
        workflow = _Workflow.begin(_read_header(info.headers), info.workflow_type, f"temporal {info.run_id}")
        if workflow is not None:
            workflow.instance, instance._harnesstrace = instance, workflow
    return workflow


@library.around("temporalio.worker._activity", "_ActivityInboundImpl.execute_activity")
def _execute_activity(call: Call) -> Iterator[Span | None]:
    info, headers = sys.modules["temporalio.activity"].info(), _read_header(call.argument("input").headers)
    id = f"{info.workflow_run_id} {info.activity_id}" if info.workflow_run_id else None
    with recording.job(headers, info.activity_type, id, awaited=True) as span:
        yield span


@library.around(_SANDBOX, "Importer.module_configured_passthrough")
def _share_our_modules(call: Call) -> Iterator[None]:
    """Keep the sandbox from loading a second copy of us, which would record nothing."""
    recording.set_sandbox_exit(_outside_the_sandbox)
    yield None
    if call.argument("name").partition(".")[0] in ("harnesstrace", "harnesstrace_instrumentations"):
        call.result = True


def _outside_the_sandbox() -> contextlib.AbstractContextManager[object]:
    importer = sys.modules[_SANDBOX].Importer.current_importer()
    return importer._unapplied() if importer else contextlib.nullcontext()
