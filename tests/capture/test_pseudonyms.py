"""A user has one pseudonym, in every run and process, wherever the ID itself may not go."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.capture.spans import tracer
from harnesstrace.redaction import Redactor
from harnesstrace.redaction.identities import known_to_differ
from harnesstrace.redaction.pseudonyms import (
    KEY_FILE,
    KEY_VARIABLE,
    PSEUDONYM,
    pseudonym,
    pseudonym_key,
    stored_forms,
)
from harnesstrace.settings.project import load_project
from harnesstrace.testing import Chat
from tests.receiver import receiving
from tests.story import LOG, Story
from tests.support import cli, failures, journal_text, python, spans

ANN, BOB = "ann@shop.test", "bob@shop.test"


def journal():
    return str(load_project().journal)


def labels(name, *paths):
    return [span.attributes[f"harness.label.{name}"] for span in spans("run", *paths)]


def chat_as(*users):
    for user in users:
        with harnesstrace.run(f"chat with {user}", user=user, conversation=f"{user}/1", task="refund"):
            pass


def test_a_backend_gets_one_pseudonym_for_each_user_and_the_journal_keeps_the_id(monkeypatch):
    with receiving() as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        harnesstrace.instrument()
        chat_as(ANN, BOB, ANN)
        assert harnesstrace.flush()
    ann, bob, ann_again = labels("user", receiver.dump())
    assert ann == ann_again != bob and stored_forms(ANN, journal()) == {ANN, ann}
    assert b"shop.test" not in b"".join(receiver.bodies) and labels("user") == [ANN, BOB, ANN]
    assert labels("conversation", receiver.dump())[0] == f"{ann}/1"
    assert [group.runs for group in harnesstrace.analyze(receiver.dump(), by=["user"]).groups["user"]] in (
        [2, 1],
        [1, 2],
    )


def test_the_applications_provider_gets_the_pseudonym_from_the_start_of_a_span():
    done = python(f"""
        import harnesstrace
        from opentelemetry import trace
        from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
        class Printing(SpanProcessor):
            def on_start(self, span, parent_context=None): print(span.to_json())
            def on_end(self, span): print(span.to_json())
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(Printing())
        harnesstrace.instrument()
        with harnesstrace.run("chat with {ANN}", user="{ANN}"):
            pass
    """)
    assert ANN not in done.stdout and pseudonym(ANN, pseudonym_key(journal())) in done.stdout


@pytest.mark.parametrize("settings", [{"redact": ["+email"]}, {"redact": [r"\w+@"]}, {"content": False}])
def test_a_label_that_may_not_be_stored_is_still_one_user_and_can_be_found(settings):
    harnesstrace.instrument(**settings)
    chat_as(ANN, BOB, ANN)
    ann, bob, ann_again = labels("user")
    assert ann == ann_again != bob and PSEUDONYM.fullmatch(ann) and ann in stored_forms(ANN, journal())
    assert labels("conversation")[0] == labels("conversation")[2]
    assert labels("conversation")[0] in stored_forms(f"{ANN}/1", journal())


def test_other_labels_and_the_resource_keep_one_placeholder_in_every_run(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "tenant=CUST-7")
    harnesstrace.instrument(redact=[r"CUST-\d+"])
    for _ in range(2):
        with harnesstrace.run("r", task="refund for CUST-1"):
            pass
    report = harnesstrace.analyze(by=["task", "tenant"])
    assert [len(groups) for groups in report.groups.values()] == [1, 1] and "CUST" not in journal_text()
    assert labels("task")[0].startswith("refund for [redacted:")


def test_processes_that_start_together_agree_on_the_key(tmp_path):
    program = "import sys, harnesstrace.redaction.pseudonyms as p; input(); print(p.pseudonym_key(sys.argv[1]).hex())"
    command, pipe = [sys.executable, "-c", program, tmp_path / "new"], subprocess.PIPE
    children = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(4)]
    for child in children:
        child.stdin.write(b"\n")
    assert len({child.communicate()[0] for child in children}) == 1
    assert (tmp_path / "new" / KEY_FILE).stat().st_mode & 0o077 == 0


def test_journals_share_pseudonyms_only_if_they_are_given_one_key(monkeypatch):
    assert pseudonym(ANN, pseudonym_key("one")) != pseudonym(ANN, pseudonym_key("other"))
    monkeypatch.setenv(KEY_VARIABLE, "a made-up secret of the fleet")
    shared = pseudonym(ANN, pseudonym_key("one", for_journal=True))
    assert shared == pseudonym(ANN, pseudonym_key("third")) and not Path("third").exists()
    monkeypatch.delenv(KEY_VARIABLE)
    assert shared in stored_forms(ANN, "one")


def test_a_folder_that_cannot_be_written_or_a_torn_key_file_still_gives_a_stable_key():
    Path("file").write_text("")
    assert pseudonym_key("file/journal") == pseudonym_key("file/journal")
    Path("torn").mkdir()
    Path("torn", KEY_FILE).write_text("\nv1 0a1")
    assert pseudonym(ANN, pseudonym_key("torn")) in stored_forms(ANN, "torn")


def test_a_pattern_leaves_a_pseudonym_alone():
    name = pseudonym(ANN, b"key")
    assert Redactor([r"[0-9a-f]{6}"])(name, b"key") == name == pseudonym(name, b"another key")


def test_ids_are_known_to_differ_only_in_one_form():
    assert known_to_differ(ANN, BOB) and known_to_differ(pseudonym(ANN, b"key"), pseudonym(BOB, b"key"))
    forms = [ANN, pseudonym(ANN, b"key"), pseudonym(ANN, b"other"), "[redacted:custom:0a1b2c3d]", None]
    assert not [(one, other) for one in forms for other in forms if known_to_differ(one, other)]


def test_no_report_without_text_and_no_exported_verdict_names_the_user(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"user.email={ANN}")
    with Story().told(user=ANN, conversation=f"{ANN}/1") as story:
        story.call(LOG, LOG[:200])
        story.end()
    pages = {form: cli("analyze", "--no-text", "--by", "user", "--format", form).stdout for form in ("json", "html")}
    (group,) = json.loads(pages["json"])["groups"]["user"]
    assert group["labels"]["user"] in stored_forms(ANN, journal()) and ANN not in str(pages)
    with receiving() as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        cli("analyze", "--export-scores")
    assert b"truncation" in b"".join(receiver.bodies) and ANN.encode() not in b"".join(receiver.bodies)


def test_a_frameworks_conversation_id_is_one_pseudonym_in_every_run():
    harnesstrace.instrument(redact=["+email"])
    for _ in range(2):
        tracer.agent("a", "framework", conversation=ANN).end()
    (recorded,) = {span.attributes["gen_ai.conversation.id"] for span in spans("agent")}
    assert recorded in stored_forms(ANN, journal()) - {ANN}


@pytest.mark.parametrize(
    ("users", "is_a_leak"),
    [
        ([pseudonym(ANN, b"one machine"), pseudonym(ANN, b"another")], False),
        (["[redacted:custom:0a1b2c3d]", "[redacted:custom:4e5f6a7b]"], False),
        ([ANN, ANN], False),
        ([ANN, BOB], True),
    ],
)
def test_one_user_in_two_forms_is_no_leak(users, is_a_leak):
    harnesstrace.instrument(redact=["+email"])
    chat = Chat()
    for number, user in enumerate(users):
        with harnesstrace.run("turn", user=user) as run:
            run.returned(chat.say(f"Your order {number} of the blue kettle was shipped on Monday by post."))
            chat.tell("And the next one?")
    assert ("governance/session-isolated" in failures(harnesstrace.analyze())) is is_a_leak
