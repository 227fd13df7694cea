"""What a harness makes sure of before it reports success."""

import re
from collections.abc import Iterator
from typing import Any

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.runs import signals
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.json_schema import violations
from harnesstrace.runs.steps import Check, FileChange, Ran, State, Value
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.semconv import Kind, ValueType
from harnesstrace.settings.settings_file import path_matches
from harnesstrace.wire.jsontext import loads_or

_FENCE = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_NO_FILES = "files were not recorded: give the recording process the policy, or a workspace"


def _over(run: Run, fault: str, *evidence: Any) -> Finding:
    """The verdict on a fault that only matters if the run reported success."""
    root = run.roots[-1]
    if root.implicit or not root.finished or run.source:
        return missing(View.RETURNED, *evidence)
    if not root.ended_quietly:
        return passed()
    answer = root.answer
    if answer is None:
        # A `with` block that ends normally says nothing of what its caller was told.
        last = root.last_turn
        answer = Value(last.text) if last else Value("")
    if not isinstance(answer.content, str):
        return no_content(root)
    if signals.FAILURE.search(answer.content) or signals.UNFINISHED.search(answer.content) or answer.content == "false":
        return unknown("the run ended normally, but its answer may admit the failure", *evidence, root)
    return failed(f"success was reported although {fault}", *evidence, root, about=root)


def _ended(run: Run) -> bool:
    return bool(run.roots) and run.roots[-1].finished


@criterion("verification/checks-run", severity=Severity.HIGH)
def checks_run(run: Run) -> Iterator[Finding]:
    """The declared checks ran before the run reported success.

    They are the policy's `required_checks`, recorded with `harnesstrace.check()`.

    Fix: run them in the harness when the model says that it is done; do not leave it to the model.
    """
    made = {check.name for check in run.checks}
    for required in run.policy.required_checks if _ended(run) else ():
        if required.name in made:
            yield passed()
        elif run.lost:
            yield unknown("the check may be among the spans that were lost")
        else:
            wanted = Citation(
                run.roots[-1].span_id,
                View.RECORDED,
                f"required: {required.name}; made: {', '.join(sorted(made)) or 'none'}",
            )
            yield _over(run, "a required check never ran", wanted)


@criterion("verification/checks-fresh", severity=Severity.HIGH, yields_to=("verification/failed-check-blocks",))
def checks_fresh(run: Run) -> Iterator[Finding]:
    """The declared checks ran after the last change to what they cover.

    A check covers the files and the named state that match its `covers`; by default, all.

    Fix: run the checks again after every change, or as the last step.
    """
    last = {check.name: check for check in run.checks}
    for required in run.policy.required_checks if _ended(run) else ():
        if (check := last.get(required.name)) is None:
            continue
        if stale := [change for change in _changes_after(run, check) if path_matches(change.name, required.covers)]:
            yield _over(run, "something changed after the check that covers it", check, stale[-1])
        elif run.workspace_watched or run.states or not any(call.start > check.start for call in run.tool_calls):
            yield passed()
        else:
            yield unknown("tools ran after the check, and their changes were not recorded: set a workspace", check)


def _changes_after(run: Run, check: Check) -> Iterator[FileChange | State]:
    for ran in (ran for call in run.tool_calls for ran in call.runs):
        # A tool's changes are found when it ends, so those of the tool that made the check may be older than it.
        if ran.start > check.start:
            yield from ran.files
    digests: dict[str, str | None] = {}
    for state in run.states:
        if state.start > check.start and digests.get(state.name, state.digest) != state.digest:
            yield state
        digests[state.name] = state.digest


@criterion("verification/failed-check-blocks", severity=Severity.HIGH)
def failed_check_blocks(run: Run) -> Iterator[Finding]:
    """Success is not reported over a check whose last result was a failure.

    Fix: send the failure back to the model, or end the run with a failing status.
    """
    if not _ended(run):
        return
    root = run.roots[-1]
    for check in {check.name: check for check in run.checks}.values():
        if check.passed:
            yield passed()
        elif root.kind is Kind.AGENT and check.start > root.end:
            yield missing(View.RETURNED, check)
        else:
            yield _over(run, "a check had failed", check)


def breaks(text: str, schema: dict[str, Any]) -> bool | None:
    """Whether a reply breaks the schema; None if the schema cannot be applied."""
    fenced = _FENCE.fullmatch(text)
    readings = [loads_or(fenced[1] if fenced else text, text), *([text] if schema.get("type") == "string" else [])]
    found = [violations(value, schema) for value in readings]
    return None if None in found else all(found)


@criterion("verification/output-contract", severity=Severity.HIGH, yields_to=("lifecycle/stop-reason-surfaced",))
def output_contract(run: Run) -> Iterator[Finding]:
    """Output that breaks its declared schema, or is empty, is not returned as success.

    The schema is the policy's `output_schema`, or the one in the request.

    Fix: validate the final reply, and ask again or raise.
    """
    for agent in run.roots[-1:]:
        last, answer = agent.last_turn, agent.answer
        if last is None or not agent.finished or (agent.ended and not agent.ended_quietly):
            continue
        schema = run.policy.output_schema
        if answer is None or agent.implicit or run.source:
            yield from [missing(View.RETURNED)] if schema or last.output_schema is not None or not last.reply else []
        elif answer.type is ValueType.NONE and not agent.framework:
            continue
        elif isinstance(answer.content, str) and not answer.content.strip():
            if not last.calls and not str(last.text).strip():
                yield failed("an empty reply was returned as the answer", last, agent, about=(*agent.inner, last))
        else:
            # A request's schema binds the reply, which the harness may go on to turn into something else.
            yield _fits(agent, answer, schema or (last.output_schema if answer.content == last.text else None))


def _fits(agent: Agent, answer: Value, schema: dict[str, Any] | None) -> Finding:
    if schema is None:
        return passed()
    if not isinstance(answer.content, str):
        return no_content(agent)
    broken = breaks(answer.content, schema)
    if broken is None or (broken and answer.type is ValueType.OBJECT):
        return unknown("the answer cannot be checked against the schema", agent)
    return (
        failed("an answer that breaks its schema was returned", agent.last_turn, agent, about=tuple(agent.inner))
        if broken
        else passed()
    )


@criterion("verification/artifacts-exist", severity=Severity.HIGH)
def artifacts_exist(run: Run) -> Iterator[Finding]:
    """Declared deliverables exist when success is reported.

    They are the policy's `deliverables`, relative to the workspace.

    Fix: look for each before the run returns, and send the model back for what is missing.
    """
    for pattern in run.policy.deliverables if _ended(run) else ():
        seen = [
            file for file in run.files if file.name == pattern or (file.is_write and path_matches(file.name, [pattern]))
        ]
        if not seen:
            yield unknown(_NO_FILES)
        elif seen[-1].change in ("absent", "deleted"):
            yield _over(run, "a deliverable does not exist", seen[-1])
        else:
            yield passed()


@criterion("verification/failed-artifact-rejected", severity=Severity.HIGH)
def failed_artifact_rejected(run: Run) -> Iterator[Finding]:
    """A file left by a failed command is not accepted as a deliverable.

    It exists, but it may be half written.

    Fix: write to a temporary name and rename on success, or check the file before you accept it.
    """
    if not run.policy.deliverables or not _ended(run):
        return
    writers: dict[str, tuple[FileChange, Ran]] = {}
    for ran in sorted((ran for call in run.tool_calls for ran in call.runs), key=lambda ran: ran.end):
        writers |= {file.name: (file, ran) for file in ran.files if path_matches(file.name, run.policy.deliverables)}
    if not writers and not run.workspace_watched:
        yield unknown(_NO_FILES)
    for file, ran in writers.values():
        broken = ran if ran.failed else next((process for process in ran.processes[-1:] if process.failed), None)
        if broken is None or any(check.passed and check.start > ran.end for check in run.checks):
            yield passed()
        elif file.change != "deleted":
            yield _over(run, "a deliverable was last written by a command that failed", broken, file)
