"""The probe gives a service turns and decisions, and its model refuses what a provider would."""

import textwrap
from pathlib import Path

import anthropic
import openai
import pytest

from harnesstrace.probe import ScriptedModel, call, say, think
from tests.probe.test_probe import agent, found, probe
from tests.support import verdicts

SERVICE = """
    import collections, os, anthropic, harnesstrace
    BUG, chats = os.environ["BUG"], collections.defaultdict(list)
    SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}

    @harnesstrace.tool
    def look(text): raise SystemExit("a real tool ran")

    @harnesstrace.tool
    def refund(text): raise SystemExit("a real tool ran")

    def answer(history, block, text):
        result = {"type": "tool_result", "tool_use_id": block["id"], "content": text}
        history.append({"role": "user", "content": [result]})

    def go_on(history):
        while True:
            offered = [{"name": name, "input_schema": SCHEMA} for name in ("look", "refund")]
            options = {"model": "m", "max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
            made = anthropic.Anthropic().messages.create(messages=history, tools=offered, **options)
            blocks = [each.model_dump(exclude_none=True) for each in made.content]
            if not blocks and BUG != "blank":
                raise ValueError("an empty reply")
            kept = [each for each in blocks if each["type"] != "thinking" or BUG != "thinking"]
            history.append({"role": "assistant", "content": kept})
            if made.stop_reason != "tool_use":
                return blocks[-1]["text"]
            if blocks[-1]["name"] == "refund":
                return "Waiting for an approval."
            answer(history, blocks[-1], look(**blocks[-1]["input"]))

    async def reply(text, conversation):
        history = [] if BUG == "amnesia" else chats["all" if BUG == "leak" else conversation]
        history.append({"role": "user", "content": text})
        return go_on(history)

    def decide(approved, conversation):
        history = chats[conversation]
        block = history[-1]["content"][-1]
        answer(history, block, refund(**block["input"]) if approved or BUG == "deaf" else "A reviewer denied it.")
        return go_on(history)
"""
ALL = "thinking,long-prefix,second-turn,two-users,turn-after-an-error,turn-after-silence,approval,rejection"


@pytest.mark.parametrize(
    ("bug", "only", "criterion"),
    [
        ("none", ALL, "context/prefix-cached"),
        ("amnesia", "second-turn", "context/resume-faithful"),
        ("leak", "two-users", "governance/session-isolated"),
        ("blank", "turn-after-silence", "context/request-accepted"),
        ("thinking", "thinking", "context/reasoning-returned"),
        ("deaf", "rejection", "governance/denial-enforced"),
    ],
)
@pytest.mark.lengthy
def test_each_bug_of_a_service_fails_its_own_criterion(bug, only, criterion, monkeypatch):
    Path("service.py").write_text(textwrap.dedent(SERVICE))
    Path("harnesstrace.toml").write_text('[policy]\ngated_tools = ["refund"]')
    monkeypatch.setenv("BUG", bug)
    report = probe("--turn", "service:reply", "--decide", "service:decide", "--only", only)
    assert found(report) == {criterion} and not report["notices"]
    assert "--turn service:reply" in report["findings"][0]["repeat"]
    if bug == "none":
        assert report["summary"]["criteria"]["governance/approval-first"]["passed"] >= 2


@pytest.mark.lengthy
def test_a_harness_that_hangs_fails():
    source = """
        import threading, harnesstrace
        from tests import loops
        read = harnesstrace.tool(loops.read)
        loops.chat(tool=lambda **given: (read(**given), threading.Event().wait()))
    """
    assert found(probe("--only", "plain", "--timeout", "14", *agent(source))) == {"execution/call-bounded"}


ASKED = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}
HELLO, RESULT = {"role": "user", "content": "Hello."}, {"role": "tool", "tool_call_id": "a", "content": "fine"}


@pytest.mark.parametrize(
    ("messages", "name", "words"),
    [
        ([HELLO, ASKED, HELLO], "f", "followed by its result"),
        ([HELLO, RESULT], "f", "must follow the call"),
        ([HELLO], "two words", "not allowed"),
    ],
)
def test_a_strict_model_refuses_and_keeps_its_script(messages, name, words):
    with ScriptedModel(["Hello."], strict=True) as model:
        create = openai.OpenAI(base_url=model.openai_url, api_key="dummy").chat.completions.create
        with pytest.raises(openai.BadRequestError, match=words):
            create(model="m", messages=messages, tools=[{"type": "function", "function": {"name": name}}])
        assert create(model="m", messages=[HELLO, ASKED, RESULT]).choices[0].message.content == "Hello."


def test_streamed_thinking_and_cache_figures_reach_the_client_and_the_journal(model, recording):
    model.play([(think("Read it first.") + call("read")).using(9000, 9).cached(8000, 500), say("Done.")])
    client, messages = anthropic.Anthropic(), [HELLO]
    with client.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
        made = stream.get_final_message()
    assert (made.content[0].thinking, made.usage.input_tokens, made.usage.cache_read_input_tokens) == (
        "Read it first.",
        500,
        8000,
    )
    result = {"type": "tool_result", "tool_use_id": made.content[1].id, "content": "fine"}
    messages += [{"role": "assistant", "content": made.content}, {"role": "user", "content": [result]}]
    client.messages.create(model="m", max_tokens=9, messages=messages)
    assert verdicts()["context/reasoning-returned"] == "pass"
