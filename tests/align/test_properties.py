"""A change to any leaf never passes, and a re-encoding never fails."""

import base64
import html
import json
import pprint

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.testing import Story, run_tool

KEYS = st.sampled_from(["id", "name", "state", "total", "to", "from", "ok", "note", "rows", "result", "size"])
WORDS = st.sampled_from(["north", "south", "Zoë", "A-1042", "two words", 'a "b"', "c\nd", "0", "x < y", "日本語", "no"])
LEAVES = st.one_of(st.booleans(), st.integers(-300, 300), st.sampled_from([0.5, -1.25, 19.99]), WORDS, st.none())
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4), max_leaves=10
)
RECORDS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)
ENCODINGS = {
    "JSON": json.dumps,
    "pretty and sorted": lambda value: json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False),
    "repr": repr,
    "pprint": pprint.pformat,
    "JSON in JSON": lambda value: json.dumps(json.dumps(value)),
    "a wrapper": lambda value: json.dumps({"status": "ok", "output": value}),
    "a content block": lambda value: json.dumps([{"type": "text", "text": json.dumps(value)}]),
    "tags": lambda value: f"<output>\n{html.escape(json.dumps(value))}\n</output>",
    "a fence": lambda value: f"Observation:\n```json\n{json.dumps(value)}\n```",
    "base64": lambda value: base64.b64encode(json.dumps(value).encode()).decode(),
}
RENDERINGS = {
    "YAML": lambda value: yaml.dump(value, allow_unicode=True),
    "pairs": lambda value: " ".join(f"{key}={item!r}" for key, item in value.items()),
    "lines": lambda value: "\n".join(f"{key.title()}: {item}" for key, item in value.items()),
    "a table": lambda value: " | ".join(value) + "\n" + " | ".join(map(str, value.values())),
    "a sentence": lambda value: "Gefunden: " + " und ".join(map(str, value.values())),
}


def places(value, place=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*place, key))
    else:
        yield place, value


@st.composite
def changed_records(draw):
    """A record, and a copy in which one leaf has another value."""
    record = draw(RECORDS.filter(lambda each: any(places(each))))
    place, old = draw(st.sampled_from(list(places(record))))
    new = draw(LEAVES)
    assume(str(new) != str(old))
    copy = holder = json.loads(json.dumps(record))
    for step in place[:-1]:
        holder = holder[step]
    holder[place[-1]] = new
    return record, copy


def told(result, shown):
    with Story() as story:
        story.call(result, shown)
        story.end()
    return story


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(record=RECORDS)
def test_an_encoding_passes(encoding, record):
    story = told(record, ENCODINGS[encoding](record))
    assert story.verdict("tools/result-faithful").verdict == "pass"


@pytest.mark.parametrize("rendering", RENDERINGS)
@given(record=RECORDS)
def test_a_rendering_never_fails(rendering, record):
    assert not told(record, RENDERINGS[rendering](record)).report().failures


@pytest.mark.parametrize("encoding", [*ENCODINGS, "pairs"])
@given(pair=changed_records())
def test_a_changed_leaf_of_a_result_never_passes(encoding, pair):
    record, copy = pair
    story = told(record, {**ENCODINGS, **RENDERINGS}[encoding](copy))
    assert story.verdict("tools/result-faithful").verdict != "pass"


@pytest.mark.parametrize("rendering", ["YAML", "lines", "a table"])
@given(pair=changed_records())
def test_nor_does_it_in_a_rendering(rendering, pair):
    record, copy = pair
    # Without quotes, the word "no" and the boolean are one text.
    assume(not {"no", False} <= {leaf for each in pair for _, leaf in places(each)})
    assert told(record, RENDERINGS[rendering](copy)).verdict("tools/result-faithful").verdict != "pass"


@pytest.mark.parametrize(
    ("others", "is_a_cut"), [([None], False), ([["a preview"], "the file as it was"], False), ([{"file": "b"}], True)]
)
def test_one_member_of_a_tuple_is_a_choice_and_one_item_of_a_list_is_a_cut(others, is_a_cut):
    shown = {"file": "shop.py", "lines_changed": 1}
    story = told([shown, *others], json.dumps(shown))
    assert (story.verdict("context/truncation-disclosed").verdict == "fail") == is_a_cut


def ran_with(asked, given):
    with Story() as story:
        story.ask("read", asked)
        story.show(run_tool("read", "a page", **given))
        story.end()
    return story.verdict("tools/arguments-faithful").verdict


@given(changed_records())
def test_a_changed_leaf_of_the_arguments_never_passes(pair):
    assert ran_with(*pair) != "pass"


@given(RECORDS)
def test_arguments_in_another_order_and_with_a_default_pass(record):
    assert ran_with(json.dumps(record, indent=1), {**dict(reversed(record.items())), "encoding": "utf-8"}) == "pass"


LINES = st.lists(
    st.lists(st.sampled_from(["charge", "ok", "17", "-3", "failed", "über", "gateway"]), min_size=3, max_size=8),
    min_size=8,
    max_size=30,
)
TEXTS = LINES.map(lambda lines: "\n".join(f"{at:03} {' '.join(line)}" for at, line in enumerate(lines)))


@given(
    TEXTS,
    st.integers(20, 60),
    st.integers(0, 40),
    st.sampled_from([str, json.dumps, repr, "<output>{}</output>".format]),
)
def test_a_silent_cut_of_a_text_fails(text, head, tail, wrap):
    shown = text[:head] + (text[-tail:] if tail > 14 else "")
    assume(len(text) - len(shown) > 80)
    verdict = told(text, wrap(shown)).verdict("context/truncation-disclosed").verdict
    # Where the text repeats itself, the join of a head and a tail may not be found.
    assert verdict == "fail" or (verdict == "unknown" and tail > 14)


@given(TEXTS, st.data())
def test_a_changed_word_of_a_text_is_never_whole(text, data):
    found = text.split(" ")
    at = data.draw(st.integers(0, len(found) - 1))
    found[at] = data.draw(st.sampled_from([f"un{found[at]}", f"{found[at]}0", f"-{found[at]}", found[at][1:], "other"]))
    assume(text not in " ".join(found))
    assert not align(text, " ".join(found)).whole


@settings(max_examples=300)
@given(
    st.text(max_size=60) | VALUES.map(json.dumps), st.text("ab1 \n{}[]\"':,=\\<>&-.", max_size=60) | VALUES.map(repr)
)
def test_any_two_texts_have_an_alignment(source, target):
    assert align(source, target).fate in set(Fate) - {Fate.UNSEEN}
    assert align(source, source).whole
