"""Records a DBOS workflow as one run, across recoveries. The run that started it is kept among its attributes."""

import re
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Span, semconv

library = Instrumentation("dbos", "3.9")
_CARRIER = "dbos.otelContext"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PUT_ASIDE = ("DBOSWorkflowSuspendedError", "DBOSWorkflowConflictIDError")
_MOST_STARTING = 10_000
_starting: dict[str, tuple[dict[str, Any], str, str]] = {}
"""By the id of each workflow whose code is about to run: the arguments of `Workflow.begin`."""


class _Workflow(recording.Workflow):
    context: Any

    def is_put_aside(self, span: Span) -> bool:
        return span.attributes.get(semconv.ERROR_TYPE) in _PUT_ASIDE

    def saved_steps(self) -> int:
        return int(self.context.function_id)


@library.around("dbos._core", "_attributes_with_otel_carrier")
def _send(call: Call) -> Iterator[None]:
    yield None
    attributes = call.result or {}
    present = attributes.get(_CARRIER) or {}
    if call.error is None and (headers := recording.trace_headers(present)):
        call.result = {**attributes, _CARRIER: {**present, **headers}}


@library.around("dbos._core", "_get_wf_invoke_func")
def _about_to_run(call: Call) -> Iterator[None]:
    status = call.argument("status")
    id = unique_id = status["workflow_uuid"]
    if not _UUID.search(id):  # An id that the application chose is used again with each new database.
        created = status["created_at"] or call.argument("dbos")._sys_db.get_workflow_status(id)["created_at"]
        unique_id = f"{id} {created}"
    if len(_starting) >= _MOST_STARTING:
        del _starting[next(iter(_starting))]
    _starting[id] = (status.get("attributes") or {}).get(_CARRIER) or {}, status["name"], f"dbos {unique_id}"
    yield None


@library.around("dbos._core", "_dropping_datasource_checkpoints")
def _wrap_the_code(call: Call) -> Iterator[None]:
    call.replace("func", recording.observed(call.argument("func"), _workflow))
    yield None


def _workflow(_call: Call) -> Iterator[Span | None]:
    from dbos._context import assert_current_dbos_context

    context = assert_current_dbos_context()
    if (start := _starting.pop(context.workflow_id, None)) and (workflow := _Workflow.begin(*start)):
        workflow.context = context
        yield workflow


@library.around("dbos._core", "invoke_step")
def _step(call: Call) -> Iterator[Span | None]:
    context = call.argument("step_ctx")
    if here := recording.current():
        id = f"{here.run.id} {context.workflow_id} {context.function_id}"
        with recording.saved_step(call.kwargs["step_name"], id) as span:
            yield span
