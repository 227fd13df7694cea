"""Makes the profile of one run."""

from collections.abc import Iterable, Iterator
from typing import Final

from harnesstrace.criteria.agent.loops import TIMES, loops_in
from harnesstrace.criteria.call_facts import asked_text
from harnesstrace.criteria.context import cache_misses
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.runs.prices import cost_of
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.profile.calls import (
    error_line,
    is_an_error,
    kind_of_error,
    seconds_of,
    times_counted,
    wait_in,
)
from harnesstrace.scoring.profile.context import Carried, carried_results, tokens_in
from harnesstrace.scoring.profile.endings import ending_of
from harnesstrace.scoring.profile.model import Profile, Tally, ToolUse
from harnesstrace.scoring.profile.totals import merged, plus
from harnesstrace.scoring.timeline import row_id
from harnesstrace.wire.messages import Content

LARGE_RESULT: Final = 2000
"""Tokens: about 200 lines of code, which is more than a model needs of most results."""
_EXAMPLE: Final = 160


def profile_of(run: Run, run_id: str, outcome: bool | None, quote: Excerpter) -> Profile:
    return _Profiler(run, run_id, outcome, quote).profile()


class _Profiler:
    def __init__(self, run: Run, run_id: str, outcome: bool | None, quote: Excerpter) -> None:
        self._run, self._id, self._outcome, self._quote = run, run_id, outcome, quote
        self._tools: dict[str, ToolUse] = {}

    def profile(self) -> Profile:
        run = self._run
        ending, reason = ending_of(run)
        profile = Profile([self._tally(ending.value, "", reason)])
        profile.cache_misses = self._in_one_run(self._cache_misses())
        if not run.tool_calls and not run.earlier_calls:
            return profile
        profile.waits = self._in_one_run(self._count_calls())
        carried = [each for each in carried_results(run) if each.requests]
        profile.large_results = self._in_one_run(self._count_results(carried))
        if len(run.tool_calls) >= TIMES:
            profile.loops = self._in_one_run(self._loops())
        for use in self._tools.values():
            use.commonest_errors = self._in_one_run(use.commonest_errors)
            if self._outcome is not None and use.errors:
                use.tasks_with_error = int(self._outcome), 1
            elif self._outcome is not None and use.calls:
                use.tasks_without_error = int(self._outcome), 1
        profile.tools = sorted(self._tools.values(), key=lambda use: -use.calls)
        return profile

    def _tally(self, name: str, step: str, example: Content, call: ToolCall | None = None) -> Tally:
        said = self._quote.opening(example, _EXAMPLE) if example else ""
        tool = self._use_of(call).name if call else None
        return Tally(name, 1, self._id, step, said, tool, failed_tasks=int(self._outcome is False))

    def _in_one_run(self, tallies: Iterable[Tally]) -> list[Tally]:
        found = merged(tallies)
        for tally in found:
            tally.runs, tally.failed_tasks = 1, int(self._outcome is False)
        return found

    def _use_of(self, call: ToolCall) -> ToolUse:
        if call.name not in self._tools:
            self._tools[call.name] = ToolUse(self._quote(call.name, 80), 0)
        return self._tools[call.name]

    def _count_calls(self) -> Iterator[Tally]:
        """Add each call to its tool's figures, and yield the waits."""
        for call in self._run.tool_calls:
            if not (times := times_counted(call)):
                continue
            use, seconds = self._use_of(call), seconds_of(call)
            use.calls, use.seconds = use.calls + times, plus(use.seconds, seconds)
            if is_an_error(call):
                use.errors += 1
                use.commonest_errors.append(error := self._tally("", row_id(call), error_line(call), call))
                error.name = kind_of_error(error.example)
            if kind := wait_in(call):
                wait = self._tally(kind.value, row_id(call), _as_asked(call), call)
                wait.seconds, (wait.tokens, wait.cost) = seconds, _spent_on([call])
                yield wait

    def _count_results(self, results: list[Carried]) -> Iterator[Tally]:
        """Add each result to its tool's figures, and yield the large ones."""
        for call, requests, price in results:
            assert call.shown is not None
            use, size = self._use_of(call), tokens_in(call.shown.content)
            is_new = not call.shown.request.carried
            cost = None if price is None else size * price
            use.result_tokens += size * is_new
            use.carried_tokens, use.carried_cost = use.carried_tokens + size * requests, plus(use.carried_cost, cost)
            if size >= LARGE_RESULT:
                large = self._tally(use.name, row_id(call), _as_asked(call), call)
                large.count, large.result_tokens = int(is_new), size * is_new
                large.tokens, large.cost = size * requests, cost
                yield large

    def _cache_misses(self) -> Iterator[Tally]:
        for request, cause in cache_misses.misses_in(self._run).items():
            miss = self._tally(cause.value, request.span_id, "")
            miss.tokens, miss.cost = cache_misses.missed_tokens(request), cache_misses.cost_of_miss(request)
            yield miss

    def _loops(self) -> Iterator[Tally]:
        for calls in (each for loops in loops_in(self._run).values() for each in loops):
            if repeats := list(filter(times_counted, calls[1:])):
                loop = self._tally(self._use_of(calls[0]).name, row_id(repeats[0]), _as_asked(calls[0]), calls[0])
                loop.count, (loop.tokens, loop.cost) = len(repeats), _spent_on(repeats)
                yield loop


def _as_asked(call: ToolCall) -> Content:
    return asked_text(call) or (call.asked.raw if call.asked else "")


def _spent_on(calls: list[ToolCall]) -> tuple[int | None, float | None]:
    """Return the tokens and the cost of the requests that asked for these calls. Parallel calls share theirs."""
    tokens, cost = None, None
    for request in (call.asked.request for call in calls if call.asked):
        if request.usage:
            tokens = (tokens or 0) + (request.usage.input + request.usage.output) // len(request.calls)
            cost = plus(cost, (whole := cost_of(request)) and whole / len(request.calls))
    return tokens, cost
