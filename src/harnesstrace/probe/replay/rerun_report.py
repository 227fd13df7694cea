"""Makes one report of the replays of several conversations."""

from collections.abc import Sequence

from harnesstrace.analysis.build_report import assemble
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.store.records import Scored
from harnesstrace.ingest import read_spans
from harnesstrace.probe.replay.behaviours import changes_in, has_answers, is_comparable
from harnesstrace.probe.replay.compare import compare_findings
from harnesstrace.probe.replay.rerun import Replayed
from harnesstrace.probe.replay.save import missing_from
from harnesstrace.scoring.report_model import Report, Rerun


def report_of(
    replays: Sequence[Replayed], scorer: Scorer, by: Sequence[str], later: Sequence[str], *, strict: bool
) -> Report:
    """Score each replay apart, since two saved conversations may share their first turns."""
    total, whole, notices, behaviours = Scored(), Rerun([], [], []), [], {}
    for each in replays:
        name, recording = each.conversation.name, each.conversation.recording
        total.include(scored := scorer.score(read_spans([each.journal])))
        rerun, own = compare_findings(scored.runs, each.conversation.originals, recording, each.player)
        own += missing_from(recording.runs, later) if rerun.departures else ()
        prefix = f"{name}: " * (len(replays) > 1)
        whole.of += rerun.of
        whole.findings += [fate for fate in rerun.findings if fate not in whole.findings]
        whole.departures += [prefix + departure for departure in rerun.departures]
        notices += [prefix + notice for notice in own]
        behaviours[name] = each.before, each.after, rerun.findings
        if not is_comparable(recording):
            notices.append(f"{prefix}the requests were not compared, since another tracer recorded them")
        elif strict and not has_answers(recording):
            notices.append("a recording has no answer to compare: record what `run()` returned")
    report = assemble(total, scorer, (), by)
    report.replay, report.behaviour = whole, changes_in(behaviours, must_match=strict)
    report.notices += dict.fromkeys(notices)
    return report
