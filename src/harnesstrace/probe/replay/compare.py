"""Scores a replay, and says what became of each finding of the original."""

from collections.abc import Sequence
from pathlib import Path

from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.trial_files import GIVEN, MISSES, lines_of
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.report_model import FindingFate, Report, Rerun, RunReport, RunVerdict


def add_fates(
    report: Report, originals: Sequence[RunReport], recording: Recording, player: Player, folder: Path
) -> None:
    """Add to the replay's report what became of each original finding. `folder` is the replay's trial folder."""
    missed, given = lines_of(folder / MISSES), set(lines_of(folder / GIVEN))
    departures = [
        *(f"{tool} ran where the recording has no result of it" for tool in dict.fromkeys(missed)),
        *player.departures,
        *player.left_out(),
    ]
    now = {_key(each): each for run in reversed(report.runs) for each in _findings(run)}
    undecided = {each.criterion for run in report.runs for each in run.verdicts if each.verdict == "unknown"}
    fates: dict[tuple[str, str | None], FindingFate] = {}
    for original, run in zip(originals, recording.runs, strict=True):
        for each in _findings(original):
            fate = FindingFate(each.criterion, each.layer, each.tool, each.message, "still there")
            if _key(each) not in now:
                fate.why = _why_not_reached(each, run, recording, player, given) or "the replay could not decide it" * (
                    each.criterion in undecided
                )
                fate.status = "not reached" if fate.why else "fixed"
            elif each.criterion.startswith("execution/") and each.tool:
                fate.why = f"a fix inside {each.tool} itself only shows with --safe {each.tool}"
            if _key(each) not in fates or fate.status == "not reached":
                fates[_key(each)] = fate
    new = [
        FindingFate(each.criterion, each.layer, each.tool, each.message, "new")
        for key, each in now.items()
        if key not in fates
    ]
    report.replay = Rerun([run.id for run in originals], [*fates.values(), *new], departures[:20])
    report.notices += recording.notices
    report.notices += [
        f"{tool} calls a model itself, and its stub does not: --safe {tool} replays that too"
        for tool in sorted(player.unplayed_tools())
    ]


def _findings(run: RunReport) -> list[RunVerdict]:
    return [each for each in (*run.verdicts, *run.others) if each.verdict == "fail" and each.layer != "agent"]


def _key(verdict: RunVerdict) -> tuple[str, str | None]:
    return verdict.criterion, verdict.tool


def _why_not_reached(verdict: RunVerdict, run: Run, recording: Recording, player: Player, given: set[str]) -> str:
    """Return why a finding's steps did not come again as they were, in which case its absence proves nothing."""
    cited = {*(each.span_id for each in verdict.evidence), *([verdict.location.span_id] if verdict.location else [])}
    if not cited.isdisjoint(recording.inexact):
        return "its step could not be reproduced exactly"
    unused = cited & {each.span_id for each in recording.results} - given
    if unused and any(each.view == View.SHOWN for each in verdict.evidence):
        return "its tool was not called"
    needed = cited & recording.replies.keys()
    for call in run.tool_calls:
        if call.asked and not cited.isdisjoint(step.span_id for step in (*call.runs, *call.records, *call.hooks)):
            needed.add(call.asked.request.span_id)
    needed |= {agent.last_turn.span_id for agent in run.agents if agent.span_id in cited and agent.last_turn}
    needed = (
        needed & recording.replies.keys()
        or {each.span_id for each in run.model_calls if not each.side} & recording.replies.keys()
    )
    return "" if needed <= player.reached else "the run did not come to its step"
