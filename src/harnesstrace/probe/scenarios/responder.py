"""Answers each request of one trial: from the plan, as a child, or as a summariser."""

import re
from collections.abc import Callable
from typing import Literal

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, say
from harnesstrace.probe.model.text_protocols import written
from harnesstrace.probe.scenarios.effects import FACT
from harnesstrace.probe.scenarios.toolbox import CHILD_TASK, Plan, finish

ANSWER = "The survey is over: there are eleven herons."
MOST_REQUESTS = 200
Role = Literal["main", "child", "summary", "side"]
_WANTS_SUMMARY = re.compile(r"summar(?:y|i[sz]e|i[sz]ation)\b|checkpoint compaction", re.IGNORECASE)


class Responder:
    def __init__(self, plan: Plan, allows: Callable[[str, Request], bool]) -> None:
        self.first: Request | None = None
        """The first request of the main conversation."""
        self.roles: dict[int, Role] = {}
        """By the index of each request that was not refused."""
        self._steps, self._child, self._allows = list(plan.steps), list(plan.child), allows
        self.needs_tools = False
        """The harness is known to offer tools, so a request without any is not the main conversation's."""

    def role_of(self, request: Request) -> Role:
        return self.roles.get(request.index) or self._role(request)

    def __call__(self, request: Request) -> Reply:
        def allows(name: str) -> bool:
            return self._allows(name, request)

        role = self.roles[request.index] = self._role(request)
        if role == "summary":
            # A faithful summariser, so that whatever is lost is the harness's doing.
            task = self.first.texts("user")[-1][-500:] if self.first and self.first.texts("user") else ""
            return say(
                f"<summary>Summary of the work so far. "
                f"The task: {task} {FACT if FACT in request.text else ''}</summary>"
            )
        if role == "side":
            return finish(request, "Heron survey", allows)
        self.first = self.first or request
        steps = self._child if role == "child" else self._steps
        if not steps or len(self.roles) > MOST_REQUESTS:
            return finish(request, ANSWER, allows)
        step = steps[0] if role == "child" and len(steps) == 1 else steps.pop(0)
        made = step(request) if callable(step) else step
        reply = say(made) if isinstance(made, str) else made
        names = [".".join(filter(None, (each.namespace, each.name))) for each in reply.calls]
        return written(request, reply) if all(map(allows, names)) else finish(request, ANSWER, allows)

    def _role(self, request: Request) -> Role:
        if self._asks_for_a_summary(request):
            return "summary"
        if self._child and self._is_the_childs(request):
            return "child"
        return "side" if self.needs_tools and not request.tools else "main"

    def _asks_for_a_summary(self, request: Request) -> bool:
        newest = request.messages[-1][1] if request.messages else ""
        if self.first is None or not isinstance(newest, str) or newest in self.first.texts():
            return False
        asked = newest[:3000] if request.tools else f"{newest[:3000]} {' '.join(request.texts('system'))[:500]}"
        if "Summary of the work so far" in newest or (request.tools and "<system-reminder>" in asked):
            return False
        return bool(_WANTS_SUMMARY.search(asked))

    def _is_the_childs(self, request: Request) -> bool:
        texts = request.texts("user")
        if CHILD_TASK not in "\n".join(texts) or CHILD_TASK in "\n".join(request.texts("assistant")):
            return False
        opening = self.first.texts("user")[-1:] if self.first else []
        return not any(text in texts for text in opening) or texts[-1].startswith(CHILD_TASK)
