import os
import subprocess
from pathlib import Path

import harnesstrace
from harnesstrace.probe import call, say
from harnesstrace.redaction import PLACEHOLDER
from harnesstrace.testing import run_tool
from tests import loops
from tests.support import KEY, journal_text


def test_secrets_are_in_no_part_of_the_journal(model, monkeypatch):
    harnesstrace.instrument(redact=[r"CUST-\d{6}"])
    monkeypatch.setenv("BILLING_TOKEN", "set after instrument() 9")
    everything = f"{KEY} CUST-123456 {os.environ['BILLING_TOKEN']}"
    model.play([say(everything) + call("read", {"page": everything}), say(everything)])

    @harnesstrace.tool
    def read(page):
        subprocess.run(["echo", page], capture_output=True)
        return run_tool("inner", ValueError(page))

    with harnesstrace.run(KEY, customer="CUST-123456") as run:
        run.returned(loops.chat(tool=read, task=everything, stream=True))
    text = journal_text()
    assert not [piece for piece in (KEY[8:20], "123456", "after instrument") if piece in text]
    assert len({match.group() for match in PLACEHOLDER.finditer(text)}) == 3


def test_no_content_covers_the_journal(model, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "NO_CONTENT")
    harnesstrace.instrument()
    model.play([call("read", {"page": 4711}), "The verdict."])
    with harnesstrace.run("r") as run:
        run.returned(loops.chat(tool=harnesstrace.tool(loops.read)))
    assert not [text for text in ("Read it.", "page 4711", "4711}", "verdict", "Be brief") if text in journal_text()]
    assert harnesstrace.analyze().summary.criteria["tools/result-faithful"].passed == 1


def test_broken_settings_record_no_content_and_do_not_stop_the_agent(caplog):
    Path("harnesstrace.toml").write_text('[recording]\nredakt = ["CUST-[0-9]+"]')
    harnesstrace.instrument()
    with harnesstrace.run("r") as run:
        run.returned("CUST-123456")
    assert "123456" not in journal_text() and "did you mean 'redact'" in caplog.text
