"""What a recording of an application shows, as a row of a table."""

import json
import re
from dataclasses import dataclass

import harnesstrace
from harnesstrace.align.commands import commands_of
from harnesstrace.criteria import criterion

# Ids, times and durations differ between any two runs. A lone digit, such as an exit status, does not.
_VARYING = re.compile(r"[0-9a-f-]{6,}|\d[\d.]*\d|\d(?= ?m?s\b)")


@dataclass
class Row:
    application: str
    python: str
    played: bool
    """Every turn took all of its replies, and ended with status 0."""
    calls: list[tuple[str, bool]]
    """Each call's tool, and whether it was seen to run."""
    shell_calls: list[bool]
    """For each call of the shell, whether its command's output was seen."""
    linked: bool
    """Every turn after the first continues an earlier one."""
    score: float | None
    coverage: float | None
    findings: list[str]
    advice: list[str]
    differences: list[str]
    changed: list[str] | None
    """What is not the same without recording. None if that was not tried."""

    def cells(self):
        return {
            "Application": self.application,
            "Python": self.python,
            "Played": self.played,
            "Calls": len(self.calls),
            "Seen to run": sum(seen for _, seen in self.calls),
            "Tools seen/used": f"{len({tool for tool, seen in self.calls if seen})}/{len(dict(self.calls))}",
            "Shell output seen": f"{sum(self.shell_calls)}/{len(self.shell_calls)}",
            "Turns joined": self.linked,
            "Score": self.score,
            "Coverage": self.coverage,
            "Findings": ", ".join(self.findings) or "none",
            "Advice": ", ".join(self.advice) or "none",
            "Unexplained": ", ".join(self.differences) or "none",
            "Changed by recording": "not tried" if self.changed is None else ", ".join(self.changed) or "nothing",
        }


def behaviour(folder):
    """Return what each turn sent, printed and wrote, without what varies from run to run."""
    found = {}
    for number, turn in enumerate(json.loads((folder / "turns.json").read_text()), 1):
        found[f"turn {number} status"] = [turn["status"]]
        found[f"turn {number} requests"] = sorted(steady(json.dumps(body)) for body in turn["requests"])
        for stream in ("stdout", "stderr"):
            found[f"turn {number} {stream}"] = [in_any_order(turn[stream])]
        for path, text in turn["files"].items():
            found.setdefault(f"turn {number} {steady(path)}", []).append(in_any_order(text))
    return {name: sorted(values) for name, values in found.items()}


def steady(text):
    return " ".join(_VARYING.sub("0", text).split())


def in_any_order(text):
    """Concurrent tasks write their events in an order that varies from run to run."""
    return " ".join(sorted(steady(text).split()))


def changed_by_recording(folder):
    plain, recorded = behaviour(folder / "plain"), behaviour(folder / "recorded")
    return [name for name in plain | recorded if plain.get(name) != recorded.get(name)]


def has_output(call):
    return any(process.stdout or process.stderr for process in commands_of(call))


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
        shell_calls=[has_output(call) for call in calls if call.name == application["shell"]],
        linked=sum(run.continues is not None for run in runs.values()) >= len(turns) - 1,
        score=report["summary"]["harness_score"],
        coverage=report["summary"]["coverage"],
        findings=sorted({finding["criterion"] for finding in report["findings"] if finding["layer"] == "harness"}),
        advice=sorted({finding["criterion"] for finding in report["findings"] if finding["layer"] == "advice"}),
        differences=sorted({difference["criterion"] for difference in report["differences"]}),
        changed=changed_by_recording(folder) if (folder / "plain").exists() else None,
    )


def render(rows):
    headings = list(rows[0].cells())
    lines = [headings, ["---"] * len(headings), *(row.cells().values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
