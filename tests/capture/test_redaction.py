import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace.probe import call, say
from harnesstrace.redaction import PLACEHOLDER, Redactor
from harnesstrace.testing import run_tool
from harnesstrace.wire.jsontext import dumps
from tests import loops
from tests.support import KEY, journal_text

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
SECRETS = {
    KEY: "openai-key",
    "sk-ant-api03-" + "aB3" * 12: "anthropic-key",
    "ghp_" + "aB3" * 12: "github-token",
    "AKIA" + "Q7" * 8: "aws-key",
    "AIza" + "aB3xy" * 7: "google-key",
    "xoxb-" + "12345-" * 3: "slack-token",
    "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0." + "aB3" * 6: "jwt",
    f"-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}\nAb==\n-----END PRIVATE KEY-----": "private-key",
}
redact = Redactor()


@given(
    st.sampled_from(sorted(SECRETS)),
    st.sampled_from(["", "key: ", "é", "line\n", '"', "\t", "\x1b[1m"]),
    st.sampled_from(["", " and more", "\n", '"']),
    st.integers(0, 2),
)
def test_a_known_format_is_redacted_under_one_name_in_any_encoding(secret, before, after, encodings):
    text = before + secret + after
    for _ in range(encodings):
        text = dumps({"text": text})
    result = redact(text, b"key")
    assert secret[-12:] not in result and BODY not in result
    assert PLACEHOLDER.search(result).group() == redact(secret, b"key") != redact(secret, b"another key")
    assert PLACEHOLDER.search(result)[1] == SECRETS[secret] and redact(result, b"key") == result


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:hunter2!@db.internal/x", "hunter2"),
        ("https://app:p@ss@host/x", "ss@host"),
        ("curl -H 'Authorization: Bearer abc123def456ghi789'", "abc123"),
        ('{"db_password": "correct4horse"}', "correct4horse"),
        ("https://x.invalid/a?token=a1b2c3d4e5&page=2", "a1b2c3d4e5"),
        (f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY[:30]}", BODY[:20]),
    ],
)
def test_credentials_are_known_by_their_place_too(text, secret):
    assert secret not in redact(text, b"key")


@pytest.mark.parametrize(
    "text",
    [
        "a task-based-approach-to-everything-2024",
        "pip install sk-learn-contrib-something-long",
        "max_tokens=1000000000",
        "password = get_password2(user)",
        "http://host:8080/a@b",
        f"QUJD{'AKIA' + 'Q7' * 8}QUJD",
        "password: ${DB_PASSWORD}",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text, b"key") == text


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
