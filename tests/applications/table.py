"""What a recording of an application shows, as a row of a table."""

import json
import re
from dataclasses import dataclass

import harnesstrace
from harnesstrace.criteria import criterion

# Ids, times and durations differ between any two runs.
_VARYING = re.compile(r"[0-9a-f-]*[0-9][0-9a-f.-]*")


@dataclass
class Row:
    application: str
    python: str
    played: bool
    """Every turn took all of its replies, and ended with status 0."""
    calls: list[tuple[str, bool]]
    """Each call's tool, and whether it was seen to run."""
    linked: bool
    """Every turn after the first continues an earlier one."""
    score: float | None
    coverage: float | None
    findings: list[str]
    differences: list[str]
    unchanged: bool | None
    """The requests and the output are the same without recording. None if that was not tried."""

    def cells(self):
        return {
            "Application": self.application,
            "Python": self.python,
            "Played": self.played,
            "Calls": len(self.calls),
            "Seen to run": sum(seen for _, seen in self.calls),
            "Tools seen/used": f"{len({tool for tool, seen in self.calls if seen})}/{len(dict(self.calls))}",
            "Linked": self.linked,
            "Score": self.score,
            "Coverage": self.coverage,
            "Findings": ", ".join(self.findings) or "none",
            "Unexplained": ", ".join(self.differences) or "none",
            "Unchanged": self.unchanged,
        }


def behaviour(folder):
    """Return each turn's status, requests and printed words, without what varies from run to run."""
    turns = json.loads((folder / "turns.json").read_text())
    return [
        (turn["status"], sorted(_VARYING.sub("0", json.dumps(body)) for body in turn["requests"]))
        + tuple(_VARYING.sub("0", turn["stdout"]).split())
        for turn in turns
    ]


def measure(application, folder):
    runs = {}

    @criterion("table/collect")
    def collect(run):
        runs[run.id] = run

    journal = folder / "recorded/journal"
    harnesstrace.analyze([journal], criteria=[collect])
    report = harnesstrace.analyze([journal]).to_dict()
    turns = json.loads((folder / "recorded/turns.json").read_text())
    # A call that ends one turn is answered in the next, and so is in both runs.
    calls = [call for run in runs.values() for call in run.tool_calls if call.asked and not call.asked.request.carried]
    return Row(
        application=application["requirements"][0].replace("==", " "),
        python=application["python"],
        played=not any(turn["status"] or turn["unplayed"] for turn in turns),
        calls=[(call.name, bool(call.runs)) for call in calls],
        linked=sum(run.continues is not None for run in runs.values()) >= len(turns) - 1,
        score=report["summary"]["harness_score"],
        coverage=report["summary"]["coverage"],
        findings=sorted({finding["criterion"] for finding in report["findings"] if finding["layer"] == "harness"}),
        differences=sorted({difference["criterion"] for difference in report["differences"]}),
        unchanged=behaviour(folder / "plain") == behaviour(folder / "recorded")
        if (folder / "plain").exists()
        else None,
    )


def render(rows):
    headings = list(rows[0].cells())
    lines = [headings, ["---"] * len(headings), *(row.cells().values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
