"""Fuzz each past release, and count the bugs that are found there and not on the current release.

The fuzzer gets no hint. A bug counts if a saved scenario has its finding, and loses it on the current release.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE, ROOT = Path(__file__).parent, Path(__file__).parents[3]
SERVICE = f"{__package__}.service"
BUGS = [
    # Its report upstream, the environment, the agent, and what its finding says.
    ("pydantic-ai#6403", "summer", "pydantic_ai", ("answer-faithful",)),
    ("pydantic-ai#6182", "summer", "pydantic_ai", ("request-accepted",)),
    ("pydantic-ai#6582", "summer", "pydantic_ai_with_retries", ("budget-enforced",)),
    ("pydantic-ai#6241", "summer", "pydantic_ai_with_approvals", ("approval-first", "decision-routed")),
    ("openai-agents#4324", "summer", "sdk_with_a_session_limit", ("history-valid",)),
    ("openai-agents#3857", "summer", "sdk_with_retries", ("resume-faithful", "history-retained")),
    ("openai-agents#4224", "summer", "sdk_with_structured_mcp", ("error-cause-shown", "result-faithful")),
    ("openai-agents#4130", "summer", "sdk_with_a_soft_cancel", ("cancel-honoured",)),
    ("agent-framework#7219", "summer", "agent_framework_with_truncation", ("-retained", "call-answered")),
    ("agent-framework#6383", "summer", "agent_framework_with_a_schema", ("answer-faithful", "crash-explained")),
    ("agno#8131", "spring", "agno", ("arguments-faithful",)),
    ("agno#9380", "summer", "agno_with_a_cache", ("session-isolated",)),
    ("langchain#34159", "summer", "langchain_with_a_call_limit", ("history-valid",)),
    ("adk-python#6732", "summer", "adk_with_confirmation", ("result-faithful", "call-answered", "resume-faithful")),
    ("strands#1827", "spring", "strands", ("loop-advances", "call-answered")),
]


def python_of(environment):
    folder, uv = ROOT / ".tools/releases" / environment, Path(sys.executable).with_name("uv")
    if not (folder / "bin/harnesstrace").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        wanted = ["--compile-bytecode", "-r", HERE / f"{environment}.txt", "-e", ROOT]
        subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *wanted], check=True)
    return folder / "bin/python"


def failures(python, agent, report, *options):
    """Return the name of each failing scenario, with the criterion."""
    command = [sys.executable, "-m", "harnesstrace", "probe", "--turn", f"{SERVICE}:reply"]
    command += ["--decide", f"{SERVICE}:decide", "--output", report, *options, "--", python]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "WORKSHOP": agent}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{agent}: {done.stderr}")
    runs = json.loads(report.read_text("utf-8"))["runs"]
    verdicts = ((run["labels"]["task"], each) for run in runs for each in (*run["verdicts"], *run["others"]))
    return {(name, each["criterion"]) for name, each in verdicts if each["verdict"] == "fail"}


def mended_since(environment, agent, criteria, folder, search):
    """Return the criteria that fail in a scenario on the past release, and not on the current one."""
    folder.mkdir(parents=True)
    past = failures(python_of(environment), agent, folder / "past.json", *search, "--save", folder)
    past = {(name, criterion) for name, criterion in past if criterion.endswith(criteria) and name != "plain"}
    again = [word for name in dict(past) for word in ("--scenario", folder / f"{name}.json")]
    current = failures(sys.executable, agent, folder / "current.json", *again) if past else set()
    return {criterion for _, criterion in past - current}


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT")
    parser.add_argument("--out", type=Path, help="keeps the scenarios and the reports")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    bugs, found = [bug for bug in BUGS if bug[2] in options.agents or not options.agents], 0
    with tempfile.TemporaryDirectory() as scratch:
        for environment, agent in dict.fromkeys(bug[1:3] for bug in bugs):
            own = {name: criteria for name, _, its_agent, criteria in bugs if its_agent == agent}
            folder, search = (options.out or Path(scratch)).resolve() / agent, ("--fuzz", "30", "--seed", options.seed)
            mended = mended_since(environment, agent, sum(own.values(), ()), folder, search)
            for name, criteria in own.items():
                naming = sorted(each for each in mended if each.endswith(criteria))
                found += bool(naming)
                print(f"{name:24}{', '.join(naming) or 'missed'}", flush=True)
    print(f"{found} of {len(bugs)} bugs were found.")


if __name__ == "__main__":
    main()
