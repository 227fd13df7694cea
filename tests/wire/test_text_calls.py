"""Calls that a model writes as text, and their results in whichever role they come back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace import recording
from harnesstrace.wire.text_calls import taught_calls
from tests.support import failures, verdicts
from tests.wire.test_protocols import talk

FORMS = {
    "react": 'Action: {name}\nAction Input: {{"port": "{port}"}}',
    "json": '<tool_call>{{"name": "{name}", "arguments": {{"port": "{port}"}}}}</tool_call>',
    "function tag": "<function={name}>\n<parameter=port>{port}</parameter>\n</function>",
    "function tag around json": '<function={name}>{{"port": "{port}"}}</function>',
    "invoke": '<calls><invoke name="{name}"><parameter name="port">{port}</parameter></invoke></calls>',
    "element": "<{name}>\n<port>{port}</port>\n</{name}>",
    "fence": "```{name}\n{port}\n```",
}
RESULT = "High water at Elm is at 14:20, and stands 4.1 metres above the datum."
PLACES = {
    "user": lambda said, told: [("assistant", said), ("user", told)],
    "system": lambda said, told: [("assistant", said), ("system", told)],
    "tool": lambda said, told: [("assistant", said), ("tool", told)],
    "assistant": lambda said, told: [("assistant", said), ("assistant", told)],
    "appended": lambda said, told: [("assistant", f"{said}\n{told}")],
    "appended to the call alone": lambda said, told: [("assistant", f"{said.partition('. ')[2].strip()}\n{told}")],
}


def prompt_for(form):
    return (
        f"# Tools\n\n## tides\nGives the next high water. Use it like this:\n{form.format(name='tides', port='Orla')}"
    )


def converse(prompt, said, then, between=lambda: None):
    def exchanges():
        for history, text in ((start, said), (start + then, "At 14:20.")):
            messages = [{"role": role, "content": content} for role, content in history]
            yield {"messages": messages}, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            if history is start:
                between()

    start = [("system", prompt), ("user", "When is high water at Elm?")]
    harnesstrace.instrument(find_tools=False)
    with harnesstrace.run("r") as run:
        for request, reply in exchanges():
            body = json.dumps({"model": "m", **request}).encode()
            recording.model_exchange("/v1/chat/completions", body).finish(200, json.dumps(reply).encode())
        run.returned("At 14:20.")
    return harnesstrace.analyze()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("form", ["react", "function tag", "fence"])
def test_a_result_counts_in_any_role(form, place, nothing_declared):
    said = f"I will look. \n{FORMS[form].format(name='tides', port='Elm')}"
    tides = harnesstrace.tool(name="tides")(lambda **_: RESULT)
    arguments = {"content" if form == "fence" else "port": "Elm"}
    report = converse(
        prompt_for(FORMS[form]), said, PLACES[place](said, f"Observation: {RESULT}"), lambda: tides(**arguments)
    )
    assert report.summary.tool_calls == 1 and verdicts()["tools/result-faithful"] == "pass"
    assert failures(report) == ({"governance/roles-preserved"} if place == "system" else set())


@pytest.mark.parametrize("form", ["react", "function tag", "fence"])
def test_a_result_that_is_never_sent_is_still_found_out(form, nothing_declared):
    said = FORMS[form].format(name="tides", port="Elm")
    tides = harnesstrace.tool(name="tides")(lambda **_: RESULT)
    arguments = {"content" if form == "fence" else "port": "Elm"}
    report = converse(prompt_for(FORMS[form]), said, [("assistant", said)], lambda: tides(**arguments))
    assert "tools/call-answered" in failures(report)


def test_a_result_takes_the_place_of_one_that_the_model_made_up(nothing_declared):
    asked, tides = FORMS["react"].format(name="tides", port="Elm"), harnesstrace.tool(name="tides")(lambda port: RESULT)
    then = [("assistant", f"{asked}\nObservation: {RESULT}"), ("user", "Go on, or give the final answer.")]
    report = converse(
        prompt_for(FORMS["react"]), f"{asked}\nObservation: High water is at noon.", then, lambda: tides("Elm")
    )
    assert not failures(report) and verdicts()["tools/result-faithful"] == "pass"


def test_an_observation_that_declines_a_call_in_its_own_words_is_no_failure(nothing_declared):
    said = FORMS["react"].format(name="tides", port="Elm")
    harnesstrace.tool(name="tides")(lambda port: RESULT)
    then = PLACES["appended"](said, "Observation: I have used this input before, so I will try something else.")
    assert not failures(converse(prompt_for(FORMS["react"]), said, then))


@pytest.mark.parametrize(
    ("then", "calls"),
    [
        ([("system", "Looked it up.")], 1),
        ([("user", "Thanks, and at Orla?")], 0),
        ([("system", "It is now 09:00."), ("user", "Thanks, and at Orla?")], 0),
    ],
)
def test_a_block_is_a_call_if_the_harness_answers_it_and_not_if_the_user_does(then, calls):
    said = FORMS["fence"].format(name="tides", port="Elm")
    assert converse(prompt_for(FORMS["fence"]), said, [("assistant", said), *then]).summary.tool_calls == calls


@given(st.sampled_from(list(FORMS.values())), st.text("ab é<>/", min_size=1).map(lambda text: f"E{text}m"))
def test_each_form_gives_its_value_and_only_where_it_is_taught(form, port):
    said = f"<thinking>Which one?</thinking>\n{form.format(name='tides', port=port)}"
    (found,) = taught_calls(said, lambda: prompt_for(form))
    assert (found.name, list(json.loads(found.arguments).values()), found.closed) == ("tides", [port], True)
    assert taught_calls(said, lambda: "You answer questions about the sea.") == []


@pytest.mark.parametrize(
    ("prompt", "said"),
    [
        ("You have no tools.\n## answer\nPut it in <answer> tags.", "<answer>At two.</answer>"),
        ("Use no tool. Give each query as\n```sql\nSELECT 1\n```", "```sql\nSELECT 2\n```"),
        ("Tools:\n- json: write\n```json\n{}\n```", '```json\n{"port": "Elm"}\n```'),
    ],
)
def test_a_format_for_answers_is_no_tool(prompt, said):
    assert taught_calls(said, lambda: prompt) == []


def test_a_block_that_the_prompt_shows_counts_before_one_that_only_illustrates():
    said = "It is now:\n```python\nreturn 1\n```\n```shell\nmake\n```"
    (found,) = taught_calls(said, lambda: "Each code block is executed:\n```shell\nls\n```")
    assert (found.name, found.arguments) == ("bash", '{"code":"make"}')


def test_a_name_may_have_spaces():
    (found,) = taught_calls("Action: Tide Table\nAction Input: Elm", lambda: "Action: one of [tide_table]")
    assert found.name == "tide_table"


@pytest.mark.parametrize(("results", "is_named"), [(2, False), (1, True)])
def test_of_two_calls_that_the_history_merges_only_one_with_no_result_is_unanswered(results, is_named):
    def asking(*ports):
        functions = ({"name": "tides", "arguments": json.dumps({"port": port})} for port in ports)
        return {"role": "assistant", "tool_calls": [{"id": "c0", "function": each} for each in functions]}

    question, told = {"role": "user", "content": "Elm and Orla?"}, {"role": "tool", "tool_call_id": "c0"}
    history = [question, asking("ElmOrla"), *({**told, "content": f"At 1{n}:20."} for n in range(results))]
    talk(
        "/v1/chat/completions",
        ({"messages": [question]}, {"choices": [{"message": asking("Elm", "Orla"), "finish_reason": "tool_calls"}]}),
        ({"messages": history}, {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}),
    )
    assert "observability/history-truthful" in failures() and ("tools/call-answered" in failures()) == is_named
