"""Says what became of each finding of the original."""

from collections.abc import Sequence
from typing import Final

from harnesstrace.probe.replay.approvals import WaitingApprovals
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.replay.tool_results import rebuilt_mark
from harnesstrace.probe.trial_files import GIVEN, MISSES, RESUMED, lines_of
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.report_model import FindingFate, Rerun, RunReport, RunVerdict

_APPROVAL_FIRST: Final = "governance/approval-first"


def compare_findings(
    replayed: Sequence[RunReport], originals: Sequence[RunReport], recording: Recording, player: Player
) -> tuple[Rerun, list[str]]:
    """Return what became of each original finding, and the notices."""
    missed, given = lines_of(player.folder / MISSES), set(lines_of(player.folder / GIVEN))
    resumed = set(lines_of(player.folder / RESUMED))
    # A result that no stub gave cannot have differed.
    unneeded = {each.span_id for each in recording.results if each.span_id not in given or each.tool in player.safe}
    unneeded |= {span_id for span_id in recording.inexact if rebuilt_mark(span_id) in given}
    inexact = {span_id: why for span_id, why in recording.inexact.items() if span_id not in unneeded}
    waiting = WaitingApprovals(player.folder)
    withheld = _withheld(waiting, given, originals)
    departures = [
        *(
            f"{tool} was denied, since the recording has no approval of it: if it was approved, give --approve y"
            for tool in withheld
        ),
        *(f"{tool} ran where the recording has no result of it" for tool in dict.fromkeys(missed)),
        *player.departures,
        *player.left_out(),
    ]
    now = {_key(each): each for run in reversed(replayed) for each in _findings(run)}
    undecided = {each.criterion for run in replayed for each in run.verdicts if each.verdict == "unknown"}
    fates: dict[tuple[str, str | None], FindingFate] = {}
    for original, run in zip(originals, recording.runs, strict=True):
        for each in _findings(original):
            fate = FindingFate(each.criterion, each.layer, each.tool, each.message, "still there")
            if _key(each) not in now:
                if not resumed.isdisjoint(run.spans):
                    fate.why = "the replay resumed the run in your code's place: give a function that decides"
                elif each.tool in withheld:
                    fate.why = "its tool was denied"
                elif not _cited(each).isdisjoint(inexact):
                    fate.why = "its step could not be reproduced exactly"
                elif why := _why_not_reached(each, run, recording, player, given):
                    fate.why = why
                elif each.criterion in undecided:
                    fate.why = "the replay could not decide it"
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
    notices = list(dict.fromkeys(inexact.values()))
    if departures:
        notices += _about_approvals(waiting, given, bool(resumed))
    notices += [
        f"{tool} calls a model itself, and its stub does not: --safe {tool} replays that too"
        for tool in sorted(player.unplayed_tools())
    ]
    return Rerun([run.id for run in originals], [*fates.values(), *new], departures[:20]), notices


def _withheld(waiting: WaitingApprovals, given: set[str], originals: Sequence[RunReport]) -> list[str]:
    """List the tools that ran in the recording and that we denied, except where asking first is the fix."""
    unapproved = {each.tool for run in originals for each in _findings(run) if each.criterion == _APPROVAL_FIRST}
    tools = (str(each.approval.tool) for each in waiting.recorded if each.is_withheld and each.id in given)
    return [tool for tool in dict.fromkeys(tools) if tool not in unapproved]


def _about_approvals(waiting: WaitingApprovals, given: set[str], was_resumed: bool) -> list[str]:
    """Say how to give decisions, if a replay that left the recording may have lacked one."""
    how = "give what users type with --approve and --deny, or your function with --decide (`decide=` in a test)"
    if was_resumed:
        return [f"the replay resumed a paused run by itself, so your code never got the result: {how}"]
    asked = [each for each in waiting.recorded if given.issuperset(each.opens) and not each.is_inferred]
    if asked and asked[-1].closes and asked[-1].closes[0] not in given:
        return [f"the decision on {asked[-1].approval.tool or 'a paused run'} may not have reached your code: {how}"]
    return []


def _cited(verdict: RunVerdict) -> set[str]:
    return {*(each.span_id for each in verdict.evidence), *([verdict.location.span_id] if verdict.location else [])}


def _findings(run: RunReport) -> list[RunVerdict]:
    return [each for each in (*run.verdicts, *run.others) if each.verdict == "fail" and each.layer != "agent"]


def _key(verdict: RunVerdict) -> tuple[str, str | None]:
    return verdict.criterion, verdict.tool


def _is_about_what_the_tool_gave(verdict: RunVerdict) -> bool:
    """Say whether the tool must run for a fix to show. Where the fault was that it ran, refusing the call is a fix."""
    if verdict.criterion.startswith("execution/") or verdict.criterion == "tools/failure-contained":
        return True
    return any(each.view == View.SHOWN for each in verdict.evidence)


def _why_not_reached(verdict: RunVerdict, run: Run, recording: Recording, player: Player, given: set[str]) -> str:
    """Return why a finding's steps did not come again as they were, in which case its absence proves nothing."""
    cited = _cited(verdict)
    unused = cited & {each.span_id for each in recording.results} - given
    if unused and _is_about_what_the_tool_gave(verdict):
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
