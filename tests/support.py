"""What tests in several folders need."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.ingest import distinct, read_spans
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project, Settings

ROOT = Path(__file__).parents[1]
CORPUS = ROOT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of public traces is not beside the checkout")
KEY = "sk-proj-" + "Zq7" * 14
"""Looks like a key, and is none."""


def tool_at(path):
    """A program that `make test-all` installs."""
    program = ROOT / ".tools" / path
    if not program.exists():
        pytest.skip(f"{path} is not installed: run `make test-all`")
    return program


def spans(kind=None, path=".harnesstrace"):
    found = sorted(distinct(read_spans([path])), key=lambda span: span.start)
    return [span for span in found if kind in (None, span.attributes.get(semconv.KIND))]


def journal_text(path=".harnesstrace"):
    return "".join(file.read_text() for file in Path(path).glob("*.jsonl"))


def failures(report=None):
    return {verdict.criterion for run in (report or harnesstrace.analyze()).runs for verdict in run.failures}


def verdicts(run=None):
    """By default, those of the journal's last run."""
    run = run or harnesstrace.analyze().runs[-1]
    return {verdict.criterion: verdict.verdict for verdict in run.verdicts}


def python(source, *arguments, **options):
    """Run a program of its own, for what a test process cannot undo."""
    Path("program.py").write_text(textwrap.dedent(source))
    return subprocess.run(
        [sys.executable, "program.py", *arguments], capture_output=True, text=True, timeout=120, **options
    )


def cli(*arguments, **options):
    command = [sys.executable, "-m", "harnesstrace", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def false_findings(**policy):
    """By the number of lines that are left: what fails in a journal that is cut off there, and not in the whole."""
    scorer = Scorer(Project(Settings(policy=Policy(**policy)), Path(), Path()))
    spans = list(read_spans([".harnesstrace"]))  # One for each line.

    def failing(lines):
        return {verdict.criterion for run in scorer.score(spans[:lines]).runs for verdict in run.failures}

    whole = failing(len(spans))
    return {lines: extra for lines in range(1, len(spans)) if (extra := failing(lines) - whole)}


def without_files(report):
    """Its runs, less where they were read from."""
    return [replace(run, file=None) for run in report.runs]


@contextlib.contextmanager
def small_model():
    """The base URL of a real, very small chat model."""
    command = [tool_at("small-model/bin/python"), ROOT / "tests/analysis/small_model.py"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, "HF_HUB_OFFLINE": "0"}
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
