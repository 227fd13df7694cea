"""What the engine does for a criterion of a user's, through `harnesstrace.testing`."""

import pytest

import harnesstrace
from harnesstrace.criteria import ModelCall, Severity, ToolCall, View, advised, criterion, failed, passed, text_shown
from harnesstrace.testing import Story


def story(*results, ran=True, **policy):
    with Story(**policy) as told:
        for page, result in enumerate(results):
            told.call(result, page=page) if ran else (told.ask(), told.show(result))
        told.end()
    return told


@criterion("tools/polite", on=ToolCall, when=lambda call: "user" in text_shown(call), needs=View.RAN)
def polite(call):
    return failed("it was rude", call.shown) if "silly" in text_shown(call) else passed()


def test_the_engine_walks_the_subjects_that_challenge_it():
    assert story("a page").verdict(polite).verdict == "n/a"
    assert story("a page", "dear user").verdict(polite).challenged
    found = story("dear user", "silly user", "silly user").verdict(polite)
    assert (found.verdict, found.places, found.tool, found.basis) == ("fail", 2, "read", "structure")


def test_a_missing_view_is_unknown():
    found = story("silly user", ran=False).verdict(polite)
    assert (found.verdict, found.challenged) == ("unknown", False) and "ran view" in found.message


def test_an_invariants_pass_is_no_challenge():
    named = criterion("context/named", on=ModelCall, invariant=True)(lambda request: passed())
    found = story().verdict(named)
    assert (found.verdict, found.challenged) == ("pass", False)


@pytest.mark.parametrize(("options", "make"), [({"advice": True}, failed), ({}, advised)])
def test_advice_is_apart_until_it_is_enforced(options, make):
    short = criterion("tools/short", "high", on=ToolCall, **options)(lambda call: make("it is long", call))
    assert (story("a page").verdict(short).layer, story("a page").report(short).harness_score) == ("advice", 100)
    assert story("a page", enforce=["tools/short"]).report(short).harness_score == 70


def test_an_incident_goes_to_the_more_specific_criterion():
    general = criterion("tools/general", on=ToolCall, yields_to=["tools/polite"])(lambda call: failed("bad", call))
    places = {each.criterion: each.places for each in story("silly user", "a page").report(polite, general).failures}
    assert places == {"tools/polite": 1, "tools/general": 1}


def test_a_crash_is_unknown_in_a_report_and_raised_in_a_test():
    broken = criterion("tools/broken")(lambda run: 1 / 0)
    assert story().report(broken).verdicts[-1].verdict == "unknown"
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        story().verdict(broken)


def test_a_story_leaves_a_recording_that_is_under_way_alone(recording):
    with harnesstrace.run("outer"):
        assert story("dear user").verdict(polite).verdict == "pass"
        harnesstrace.check("still recording", True)
    (run,) = harnesstrace.analyze().runs
    assert (run.name, run.spans, run.model_calls) == ("outer", 2, 0)


def test_a_rule_may_take_the_whole_run():
    @criterion("tools/short", severity=Severity.LOW)
    def short(run):
        for call, shown in run.answered:
            yield failed("it is long", call.ran, shown, about=call) if len(shown.text) > 9 else passed()

    assert [story(text).verdict(short).verdict for text in ("brief", "far too long")] == ["pass", "fail"]
