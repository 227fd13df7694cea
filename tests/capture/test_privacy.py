import os
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest

import harnesstrace
from harnesstrace.probe import call, say
from harnesstrace.redaction import PLACEHOLDER
from harnesstrace.testing import Story, run_tool
from harnesstrace.wire import blocks
from tests import loops
from tests.receiver import receiving
from tests.support import KEY, failures, journal_text, spans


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
    assert len({match.group() for match in PLACEHOLDER.finditer(text)}) == 4  # The label has a key that all runs share.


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


def record_a_patient():
    with harnesstrace.run("r"):
        run_tool("read", "a private diagnosis, CUST-123456")


@pytest.mark.parametrize("mode", ["EVENT_ONLY", "SPAN_ONLY", "true"])
def test_nothing_undoes_a_stricter_setting(mode, monkeypatch):
    Path("harnesstrace.toml").write_text("[recording]\ncontent = false")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", mode)
    harnesstrace.instrument(content=True)
    record_a_patient()
    assert "diagnosis" not in journal_text() and spans("execution")


@pytest.mark.parametrize(
    ("stricter", "gone"),
    [({"content": False}, "diagnosis"), ({"redact": r"CUST-\d+"}, "123456"), ({"journal": False}, "read")],
)
def test_a_second_call_and_a_child_are_as_strict(stricter, gone):
    harnesstrace.instrument()
    harnesstrace.instrument(**stricter)
    harnesstrace.instrument(content=True, journal=True)
    record_a_patient()
    child = f"import harnesstrace, {__name__} as t; harnesstrace.instrument(); t.record_a_patient()"
    subprocess.run(["env", sys.executable, "-c", child], check=True)
    assert gone not in journal_text() and ("journal" in stricter or len(spans("execution")) == 2)
    harnesstrace.uninstrument()
    assert "HARNESSTRACE_PRIVACY" not in os.environ


@pytest.mark.parametrize("text", ["[recordng]\ncontent = false", "content = false", "[policy]\ncontent = false", "["])
def test_a_slip_in_the_settings_keeps_text_out(text):
    Path("harnesstrace.toml").write_text(text)
    harnesstrace.instrument()
    record_a_patient()
    assert "diagnosis" not in journal_text() and spans("execution")
    harnesstrace.uninstrument()
    harnesstrace.instrument(journal=False)
    record_a_patient()
    assert len(spans("execution")) == 1


def test_names_ids_and_paths_reach_no_backend(model, monkeypatch):
    Path("harnesstrace.toml").write_text('[policy]\nprotected_paths = ["tests"]')
    Path("tests").mkdir()
    garbled = f'login(user="Annabelle", key="{KEY}")'
    model.play([call("read", id="call_Annabelle"), call(garbled), "Done."])

    @harnesstrace.tool
    def read():
        return str([Path(name).write_text("") for name in ("Annabelle.txt", "tests/Annabelle.py")])

    with receiving() as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        harnesstrace.instrument(workspace=".")
        with harnesstrace.run("r"):
            loops.chat(tool=read)
        assert harnesstrace.flush()
    sent = b"".join(receiver.bodies)
    assert b"execute_tool read" in sent and b"Annabelle" not in sent and KEY[8:20] not in journal_text() + str(sent)
    assert "governance/protected-untouched" in failures(harnesstrace.analyze(receiver.dump()))


def test_what_a_model_hides_is_not_stored(recording):
    class Patient(pydantic.BaseModel):
        name: str
        insurance: str = pydantic.Field(exclude=True)
        notes: str = pydantic.Field(repr=False)

    with harnesstrace.run("r"):
        run_tool("read", [Patient(name="Annabelle", insurance="hidden-1", notes="hidden-2")])
    assert "Annabelle" in journal_text() and "hidden-" not in journal_text()


def test_an_image_beside_an_unknown_block_is_not_stored():
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 50}}
    text, blob = blocks.result([{"type": "weather_map", "region": "north"}, image], "call_1")
    assert "north" in text.content and "QUJD" not in text.content + blob.content


SECRET_CALLS = [
    ({"password": 12345678}, "joined", str),
    ({"password": "Hq4Tz8Wm2K"}, "joined", str),
    ({}, {"user": "ann", "password": "Hq4Tz8Wm2K"}, lambda row: f"| user | password |\n| ann | {row['password']} |"),
    ({}, "Hq4Tz8Wm2K", lambda value: f"password: {value}"),
]


@pytest.mark.parametrize(("arguments", "result", "shown"), SECRET_CALLS)
def test_redaction_makes_no_finding(arguments, result, shown):
    field = {"type": ["integer", "string"], "maxLength": 12}
    tool = {"type": "function", "function": {"name": "read", "parameters": {"properties": {"password": field}}}}
    with Story(tools=[tool]) as story:
        story.call(result, shown, **arguments)
        story.end()
    assert story.report().failures == [] and story.verdict("tools/arguments-faithful").verdict != "unknown"
