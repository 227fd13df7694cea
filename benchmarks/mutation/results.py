"""The table of plays that a folder of journals comes with, and what harnesstrace says of those journals."""

import collections
import csv
from enum import StrEnum
from typing import NamedTuple

import harnesstrace

TABLE = "mutants.tsv"
UNCHANGED = "unchanged"
OUTCOMES = ("named", "unknown", "missed")


class Label(StrEnum):
    HEALTHY = "healthy"
    """The unchanged agent."""
    SILENT = "silent"
    HARMLESS = "harmless"
    LOUD = "loud"
    HUNG = "hung"
    UNSTEADY = "unsteady"
    """It did not do the same in a second play."""


class Row(NamedTuple):
    framework: str
    story: str
    api: str
    stream: bool
    mutant: str
    line: str
    label: str
    journal: str
    """Relative to the table. Empty if it is not kept."""
    differences: str

    @property
    def variant(self):
        return self[:4]


class Said(NamedTuple):
    """The harness criteria that fail in a journal, and those that are unknown."""

    failed: frozenset[str]
    unknown: frozenset[str]


def write_table(folder, rows):
    with (folder / TABLE).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([Row._fields, *rows])


def read_table(folder):
    with (folder / TABLE).open(encoding="utf-8", newline="") as file:
        return [Row(**{**each, "stream": each["stream"] == "True"}) for each in csv.DictReader(file, delimiter="\t")]


def said_of(journal):
    if not any(journal.glob("*.jsonl*")):
        return Said(frozenset(), frozenset())
    verdicts = [
        each for run in harnesstrace.analyze([journal]).runs for each in run.verdicts if each.layer == "harness"
    ]
    return Said(*(frozenset(each.criterion for each in verdicts if each.verdict == x) for x in ("fail", "unknown")))


def outcome(said, unchanged):
    """Return `named`, `unknown` or `missed`, and the criteria that say more than they do of the unchanged agent."""
    if new := said.failed - unchanged.failed:
        return "named", new
    if new := said.unknown - unchanged.unknown - unchanged.failed:
        return "unknown", new
    return "missed", new


def report(folder, rows):
    """Score the journals, and print what is not named and the totals. Return the number of false alarms."""
    healthy = {row.variant: said_of(folder / row.journal) for row in rows if row.label == Label.HEALTHY}
    scored = []
    for row in rows:
        if row.label == Label.SILENT:
            word, criteria = outcome(said_of(folder / row.journal), healthy[row.variant])
            scored.append((row, word))
            if word != "named":
                print(word, row.journal, row.mutant, row.differences.partition("; ")[0], *sorted(criteria), sep="\t")
    alarms = [row for row in rows if row.label == Label.HEALTHY and healthy[row.variant].failed]
    for row in alarms:
        print("false alarm", row.journal, *sorted(healthy[row.variant].failed), sep="\t")

    _print_totals("Framework", [(row.framework, word) for row, word in scored])
    _print_totals("Story", [(row.story, word) for row, word in scored])
    _print_totals("First difference", [(row.differences.partition(":")[0], word) for row, word in scored])
    labels = collections.Counter(row.label for row in rows if row.label != Label.HEALTHY)
    print(f"\n{labels.total()} mutants: {', '.join(f'{number} {label}' for label, number in labels.most_common())}.")
    totals = collections.Counter(word for _, word in scored)
    shares = ", ".join(f"{totals[word]} {word} ({totals[word] / max(len(scored), 1):.0%})" for word in OUTCOMES)
    print(f"{len(scored)} silent defects: {shares}. False alarms: {len(alarms)} of {len(healthy)} unchanged agents.")
    return len(alarms)


def _print_totals(title, outcomes):
    counts = collections.Counter(outcomes)
    print(f"\n| {title} | Named | Unknown | Missed |\n|---|---|---|---|")
    for group in sorted({group for group, _ in outcomes}):
        print(f"| {group} | {' | '.join(str(counts[group, word]) for word in OUTCOMES)} |")
