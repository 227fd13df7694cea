"""`make accuracy`: the regression suite as a table, with every framework through every scenario."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harnesstrace
from benchmarks.peers import ROOT
from harnesstrace.probe import ScriptedModel
from tests.frameworks import drivers
from tests.frameworks.expected import expected
from tests.frameworks.scenarios import SCENARIOS, play

SECOND_PYTHON = ROOT / ".tools/crewai/bin/python"


def play_here(framework, names, output):
    with ScriptedModel() as model:
        os.environ.update(model.env, CREWAI_STORAGE_DIR=os.getcwd())
        driver, found = drivers.load(framework), {}
        for name in names:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                harnesstrace.instrument()
                play(SCENARIOS[name], driver, model)
                harnesstrace.uninstrument()
                found[name] = [
                    finding.criterion for finding in harnesstrace.analyze().findings if finding.layer == "harness"
                ]
    Path(output).write_text(json.dumps(found))


def findings_of(framework):
    """By scenario. CrewAI, AutoGen and smolagents' MCP adapter need the second environment."""
    groups = {}
    for name, scenario in SCENARIOS.items():
        if framework in ("llama_index", "autogen") and scenario.options.mcp:
            continue  # Its MCP adapter is a package of its own.
        second = framework in ("crewai", "autogen") or (framework == "smolagents" and scenario.options.mcp)
        groups.setdefault(SECOND_PYTHON if second else sys.executable, []).append(name)
    found = {}
    for python, names in groups.items():
        with tempfile.TemporaryDirectory() as folder:
            env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": str(ROOT)}
            command = [python, "-m", "benchmarks.accuracy", framework, "found.json", *names]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            found |= json.loads(Path(folder, "found.json").read_text())
    return found


def cell(labelled, found):
    marks = {(True, True): "", (True, False): "MISSED ", (False, True): "FALSE ALARM "}
    names = (marks[each in labelled, each in found] + each.partition("/")[2] for each in sorted(labelled | found))
    return ", ".join(names) or "."


def main():
    frameworks = list(drivers.PACKAGES)
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(frameworks, pool.map(findings_of, frameworks), strict=True))
    print(f"| Scenario | {' | '.join(frameworks)} |\n|---|{'---|' * len(frameworks)}")
    cells = []
    for name in SCENARIOS:
        row = {each: (expected(each, name), set(found[name])) for each, found in results.items() if name in found}
        print(f"| {name} | {' | '.join(cell(*row[each]) if each in row else '-' for each in frameworks)} |")
        cells += row.values()
    defects, caught = sum(len(labelled) for labelled, _ in cells), sum(len(a & b) for a, b in cells)
    false_alarms, healthy = sum(len(found - labelled) for labelled, found in cells), sum(not a for a, _ in cells)
    print(f"\n{len(cells)} runs, {healthy} of them healthy. {caught} of {defects} expected defects found. ", end="")
    print(f"Unexpected findings: {false_alarms}. The expected values are model-labelled.")
    return false_alarms > 0 or caught < defects


if __name__ == "__main__":
    sys.exit(play_here(sys.argv[1], sys.argv[3:], sys.argv[2]) if sys.argv[1:] else main())
