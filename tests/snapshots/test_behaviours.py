"""Masks, wildcards, the words for each change, and the snapshot's file."""

import datetime
import io
import json
import random
import uuid
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import harnesstrace
from harnesstrace import report as formats
from harnesstrace.analysis.saved_report import load_report
from harnesstrace.probe.snapshot.behaviour import Item, Sent, Setup
from harnesstrace.probe.snapshot.changes import Seen, changes_between
from harnesstrace.probe.snapshot.file import Entry, Snapshot, load, save
from harnesstrace.probe.snapshot.masks import Masks
from harnesstrace.probe.snapshot.pairing import same
from harnesstrace.probe.snapshot.variation import steady_parts
from harnesstrace.probe.snapshot.wildcards import matches, merged
from harnesstrace.report.without_text import leave_text_out
from harnesstrace.scoring.gates import behaviour_gates
from harnesstrace.scoring.report_model import BehaviourChanges
from harnesstrace.settings.settings_file import SettingsError
from harnesstrace.testing import Chat
from tests.support import KEY, ROOT, cli

STORED = ROOT / "tests/stored/formats/snapshot-1.json"
FORMATS = [
    *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f+00:00", "%Y-%m-%d %H:%M UTC", "%d/%m/%Y", "%d.%m.%Y", "%x", "%c", "%s"),
    *("%A, %B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT", "%d %B %Y", "%B %Y", "%Y%m%d_%H%M%S", "%Y-%m-%d (%A)", "%X"),
    *("Today is %A", "the time is %I:%M %p", "The year is %Y", "%A %B %-d at %H:%M", "%-d %b", "%Y年%m月%d日"),
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_time_reads_the_same_on_every_day(form):
    source, masks = random.Random(1), Masks()
    times = (datetime.datetime(2027, 1, 1) + datetime.timedelta(seconds=source.random() * 1e8) for _ in range(200))
    assert len({masks.text(f"Note ({each.strftime(form)}).") for each in times}) == 1


@pytest.mark.parametrize(
    "fact",
    [
        "Use gpt-4o-2024-08-06 or claude-3-5-sonnet-20241022.",
        "We are closed on Sunday, and open at 9:00.",
        "Tenant 3f2b8c1e-9d4a-4c6b-8e1f-2a7d5c9b0e34 may wait 2.5 seconds.",
    ],
)
def test_a_fixed_fact_is_kept(fact):
    assert Masks().text(fact) == fact


def test_secrets_and_places_are_masked():
    assert Masks().text(f"{KEY} in {Path.cwd()}/a.py") == "<redacted> in <project>/a.py"
    assert Masks(["ACME-\\d+"]).data({"password": "tr0ub4dor&3x", "ids": ["ACME-7"]}) == {
        "password": "<redacted>",
        "ids": ["<redacted>"],
    }


@given(st.text(), st.text())
def test_what_two_plays_make_matches_both(one, other):
    assert matches(merged(one, other), one) and matches(merged(one, other), other)


@pytest.mark.parametrize("seed", range(20))
def test_a_wildcard_takes_another_id_and_no_other_change(seed):
    source = random.Random(seed)
    texts = [f'Ticket "{uuid.UUID(int=source.getrandbits(128))}" of ann: {source.random()}' for _ in range(3)]
    pattern = merged(*texts[:2])
    assert matches(pattern, texts[2])
    assert not matches(pattern, texts[2].replace("ann", "bob")) and not matches(pattern, f"{texts[2]} and more")


def test_a_long_prompt_varies_only_where_its_plays_differ():
    rules = "".join(f"Rule {number} holds.\n" for number in range(2000))
    pattern = merged(f"{rules}One example.\nEnd.", f"{rules}Two\nother examples.\nEnd.")
    assert pattern.startswith(rules) and pattern.endswith("\nEnd.")


def test_a_truth_value_is_no_number():
    assert matches({"n": 1}, {"n": 1.0}) and not matches({"n": 1}, {"n": True})


SETUP = Setup("Be kind.", {"refund": {"parameters": {"properties": {"order": {}}}}}, {"model": "m"})
ASKS, CALLS = Item("user", "Refund A."), Item("call refund", {"order": "A"})
RAN, RESULT, ANSWER = Item("ran refund", {"order": "A"}), Item("result of refund", "done"), Item("returned", "Done.")


def story(setup=SETUP, ran=(RAN,), history=(ASKS, CALLS, RESULT), end=ANSWER):
    return [Sent(setup, [ASKS]), *ran, *([Sent(setup, list(history))] if history else []), end]


def told(new, old=None):
    return [each.summary for each in changes_between({"a": Seen(old or story())}, {"a": Seen(new)})]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (story(ran=()), "the tool `refund` no longer runs"),
        (story(ran=(RAN, RAN)), "the tool `refund` runs where it did not"),
        (story(history=()), "the harness sends fewer requests"),
        (story(history=(CALLS, RESULT, ASKS)), "messages are sent in another order"),
        (story(history=(CALLS, RESULT)), "fewer messages are sent (a user's message)"),
        (story(history=(ASKS, CALLS, RESULT, RESULT)), "more messages are sent (a tool's result)"),
        (story(history=(ASKS, CALLS, RESULT._replace(value="d"))), "a tool's result is sent differently"),
        (story(end=Item("raised", "KeyError")), "the caller gets an error where it got an answer"),
        (story(Setup("", SETUP.tools, SETUP.settings)), "the system prompt is gone"),
        (story(Setup(SETUP.system, {}, SETUP.settings), (), ()), "the tool `refund` is no longer offered"),
    ],
)
def test_one_slip_is_one_change(new, words):
    assert told(new) == [words] and not same(story(), new)


def test_another_way_of_not_finishing_is_a_change():
    hung, silent = ([Item("unfinished", each)] for each in ("it hung", "it sent no request"))
    assert told(silent, hung) == ["the way in which the harness fails to finish differs"]


def test_the_same_change_in_several_tools_is_one():
    def offering(**tools):
        return [Sent(Setup("", tools, {}), [ASKS])]

    old = offering(a={"description": "A."}, b={"description": "B."})
    new = offering(a={"description": "One.", "strict": True}, b={"description": "Two.", "strict": True})
    assert told(new, old) == [
        "the tool `a` has another description",
        "each of the tools `a`, `b` is strict now",
        "the tool `b` has another description",
    ]


@pytest.mark.parametrize("name", ["note", "description"])
def test_a_lost_parameter_is_one_change_whatever_its_name(name):
    setup = Setup(SETUP.system, {"refund": {"parameters": {"properties": {"order": {}, name: {}}}}}, SETUP.settings)
    given = {"order": "A", name: "Torn."}
    old = story(setup, (RAN._replace(value=given),), (ASKS, CALLS._replace(value=given), RESULT))
    assert told(story(), old) == [f"the tool `refund` lost its parameter `{name}`"]


def test_what_only_follows_from_a_change_is_told_under_it():
    (change,) = changes_between(
        {"a": Seen(story())}, {"a": Seen(story(history=(ASKS, CALLS), end=Item("raised", "400")))}
    )
    assert (change.summary[:14], change.then) == ("fewer messages", ["the caller gets an error where it got an answer"])


def test_the_order_of_parallel_work_does_not_count_but_that_of_answers_does():
    other, title = Item("ran refund", {"order": "B"}), Sent(Setup("Give a title.", {}, {}), [ASKS])
    assert same([title, *story(ran=(RAN, other))], [*story(ran=(other, RAN)), title])
    assert not same([ANSWER, Item("returned", "Bye.")], [Item("returned", "Bye."), ANSWER])


def test_a_value_that_varies_in_one_scenario_varies_in_all():
    def plays(*numbers):
        return {at: [Item("returned", f"Herons: {at}; first byte after: {each}")] for at, each in enumerate(numbers)}

    steady = steady_parts(plays(3, 4), plays(5, 4))
    assert steady[1] == [Item("returned", "Herons: 1; first byte after: <varies>")]


def test_a_scenario_that_takes_other_steps_each_time_is_left_out():
    assert list(steady_parts({"a": story(), "b": story()}, {"a": story(), "b": story(ran=())})) == ["a"]


texts = st.text(max_size=20) | st.text(min_size=10, max_size=20).map(lambda text: text * 30)
items = st.builds(Item, st.sampled_from(["user", "result of a", "returned"]), texts) | st.builds(
    Item, st.just("call a"), st.dictionaries(st.sampled_from(["see", "x"]), texts)
)
setups = st.builds(
    Setup, texts, st.dictionaries(st.sampled_from(["a", "a #1"]), st.just({"strict": True})), st.just({})
)


@given(st.lists(st.builds(Sent, setups, st.lists(items, max_size=3)) | items, max_size=4))
def test_a_snapshot_is_read_as_it_was_written_and_is_plain_text(steps):
    save(snapshot := Snapshot(["a"], {"one": Entry(None, steps, ["a/b"]), "unsteady": Entry(None)}), Path("s.json"))
    assert load(Path("s.json")) == snapshot and Path("s.json").read_text("utf-8").replace("\n", "").isprintable()


def test_a_file_as_editors_and_git_save_it_is_the_same():
    Path("s.json").write_bytes(b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", b"\r\n"))
    assert load(Path("s.json")) == load(STORED)
    Path("s.json").write_text(json.dumps(json.loads(STORED.read_bytes()), sort_keys=True, indent=4))
    assert "no change" in cli("compare", STORED, "s.json").stdout


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:5000], "truncated"),
        (lambda _: b"", "truncated"),
        (lambda _: b'{"name": "a package"}', "harnesstrace snapshot"),
        (lambda data: data.decode().encode("utf-16"), "UTF-8"),
        (lambda data: data.replace(b": 1,", b": 2,", 1), "a later release"),
        (lambda data: data.replace(b'  "setups"', b'<<<<<<< HEAD\n  "setups"'), "merge conflict"),
        (lambda data: data.replace(b'"setup #1": ', b'"setup #9": '), "setup #1"),
        (lambda data: data.replace(b'"model": "m"', b'"model": ' + b"[" * 200 + b"]" * 200), "nested"),
        (lambda data: data + b" " * (16 << 20), "16 MiB"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(damage, cause):
    Path("s.json").write_bytes(damage(STORED.read_bytes()))
    with pytest.raises(SettingsError, match=cause):
        load(Path("s.json"))


def test_a_missing_or_empty_snapshot_is_never_a_pass_and_no_other_file_is_overwritten():
    done = cli("probe", "--snapshot", "s.json", "--turn", "app:reply")
    assert done.returncode == 2 and "--update" in done.stderr
    Path("s.json").write_text(json.dumps(json.loads(STORED.read_text()) | {"scenarios": {}}))
    assert "no scenario to compare" in cli("probe", "--snapshot", "s.json", "--turn", "app:reply").stderr
    Path("s.json").write_text("{}")
    assert cli("probe", "--snapshot", "s.json", "--update", "--turn", "app:reply").returncode == 2
    assert Path("s.json").read_text() == "{}"


HOSTILE = "<script>x</script> ``` [a](http://b) @c \x1b[2J\x00"


def written(format, *, no_text=False):
    new = story(Setup(HOSTILE, {**SETUP.tools, HOSTILE: {}}, SETUP.settings))
    report = load_report(ROOT / "tests/stored/2/report.json")
    changes = changes_between({"a": Seen(story())}, {"a": Seen(new)})
    report.behaviour = BehaviourChanges("s.json", "scenario", 1, changes, [HOSTILE], must_match=True)
    report.gates = list(behaviour_gates(report))
    if no_text:
        leave_text_out(report, Path())
    formats.write(report, format, stream := io.StringIO())
    return stream.getvalue()


@pytest.mark.parametrize("format", ["text", "markdown", "junit", "html", "json"])
def test_every_format_has_the_changes_and_recorded_text_stays_text(format):
    text = written(format)
    assert "he system prompt differs" in text and "-Be kind." in text and "\x1b" not in text and "\x00" not in text
    if format in ("markdown", "html"):
        page = MarkdownIt().render(text) if format == "markdown" else text
        assert "<script>x" not in page and 'href="http://b' not in page
    if format == "junit":
        assert len(list(ElementTree.fromstring(text).iter("failure"))) == 3
    assert "Be kind" not in written(format, no_text=True)


@pytest.mark.lengthy
def test_compare_takes_a_label_or_a_period_for_each_side(recording):
    log = "".join(f"step {number} passed\n" for number in range(90))
    for release, shown in (("1", log), ("2", log[:200])):
        middle = datetime.datetime.now(datetime.UTC).isoformat()
        with harnesstrace.run("turn", release=release) as run:
            (chat := Chat()).call(log, shown)
            run.returned(chat.say("It is found."))

    def regressed(before, after):
        return cli("compare", "--before", before, "--after", after, "--fail-on-regression")

    assert "truncation-disclosed" in regressed("release=1", "release=2").stderr
    assert "truncation-disclosed" in regressed(f"..{middle}", f"{middle}..").stderr
    assert regressed("release=2", "release=1").returncode == 0
    assert "there are 1, 2" in regressed("release=1", "release=3").stderr
