"""Resumes a framework's paused run with the recorded decisions, where the application gives no way to do it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call
from harnesstrace.probe.replay.approvals import Approval, WaitingApprovals
from harnesstrace.probe.trial_files import RESUMED, add_line


class PausedRuns:
    """Remembers the application's last call of a framework, so as to make it again with the decisions."""

    def __init__(self, folder: Path, waiting: WaitingApprovals) -> None:
        self._folder, self._waiting = folder, waiting
        self._last: tuple[Callable[[Call], Any], Call] | None = None
        self.library = Instrumentation("the replay's paused runs")
        self._watch(self._graph, "langgraph.pregel.main", "Pregel.stream", "Pregel.astream")
        self._watch(self._runner, "agents.run", "Runner.run", "Runner.run_sync", "Runner.run_streamed")
        self._watch(self._agent, "pydantic_ai.agent.abstract", "AbstractAgent.run", "AbstractAgent.run_sync")

    def _watch(self, resume: Callable[[Call], Any], module: str, *targets: str) -> None:
        def remember(call: Call) -> Iterator[None]:
            yield None
            self._last = resume, call  # The outermost call ends last.

        self.library.around(module, *targets, optional=True)(remember)

    def can_resume(self) -> bool:
        return self._last is not None and self._waiting.is_paused()

    def resume(self) -> Any:
        """Resume the last call. Return its answer, or an awaitable of that if the application's call was one."""
        assert self._last is not None
        (resume, call), self._last = self._last, None
        return resume(call)

    def _take(self, call_id: str | None) -> Approval | None:
        """Take the decision on this call. With no id, take the answer to a graph's question."""
        found = self._waiting.take(
            lambda each: (
                not each.is_inferred
                and (each.approval.call_id == call_id if call_id else each.approval.answer is not None)
            )
        )
        if found is None:
            return None
        add_line(self._folder / RESUMED, found.id)
        return found.approval

    def _graph(self, call: Call) -> Any:
        from langgraph.types import Command

        if (approval := self._take(None)) is None:
            return None
        run = call.instance.ainvoke if call.function.__name__ == "astream" else call.instance.invoke
        return run(Command(resume=approval.answer), call.argument("config"), context=call.kwargs.get("context"))

    def _runner(self, call: Call) -> Any:
        decided = [(item, self._take(item.call_id)) for item in getattr(call.result, "interruptions", ())]
        if not any(approval for _, approval in decided):
            return None
        state = call.result.to_state()
        for item, approval in decided:
            if approval is not None:
                (state.approve if approval.approved else state.reject)(item)
        run = call.instance.run_sync if call.function.__name__ == "run_sync" else call.instance.run
        options = {name: value for name, value in call.kwargs.items() if name not in ("starting_agent", "input")}
        return run(call.argument("starting_agent"), state, **options)

    def _agent(self, call: Call) -> Any:
        from pydantic_ai import DeferredToolResults, ToolApproved, ToolDenied

        decided: dict[str, Any] = {}
        for asked in getattr(getattr(call.result, "output", None), "approvals", ()):
            if (approval := self._take(asked.tool_call_id)) is None:
                continue
            if approval.approved:
                decided[asked.tool_call_id] = ToolApproved(override_args=approval.arguments)
            else:
                decided[asked.tool_call_id] = ToolDenied(approval.reason) if approval.reason else False
        if not decided:
            return None
        options = {name: value for name, value in call.kwargs.items() if name != "user_prompt"}
        options["message_history"] = call.result.all_messages()
        options["deferred_tool_results"] = DeferredToolResults(approvals=decided)
        return getattr(call.instance, call.function.__name__)(**options)
