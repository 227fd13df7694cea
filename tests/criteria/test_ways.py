"""Each way in which a criterion can fail has a story, and so do its doubts."""

import ast
import inspect
import sys
from pathlib import Path

import pytest

import harnesstrace.criteria
from harnesstrace.criteria import accounting, verdicts
from harnesstrace.provenance.allowances import ALLOWANCES, Evidence, best_excuse
from harnesstrace.provenance.breaches import Breach
from tests.criteria.stories import CASES, told
from tests.criteria.ways import WAYS
from tests.story import Story

MAKERS = (verdicts.failed, verdicts.advised, verdicts.by_wording)
NEED_ANOTHER_RECORDING = {"lost spans", "second hand", "unfinished run"}
"""Their stories are in `tests/provenance/test_allowances.py`."""


def tell(name, **settings):
    story = Story(**{"journal": False, **settings})
    with story.told():
        WAYS[name].tell(story)
    return story


@pytest.mark.parametrize("name", WAYS)
def test_the_verdict(name):
    way, run = WAYS[name], tell(name).report()
    (found,) = [each for each in run.verdicts if each.criterion == way.criterion][-1:]
    assert ("advice" if (found.layer, found.verdict) == ("advice", "fail") else found.verdict) == way.verdict, found
    assert way.message in found.message
    assert {each.criterion for each in run.failures} <= ({way.criterion} if way.verdict == "fail" else set())
    assert bool(found.basis) == (found.verdict == "fail")
    assert bool(found.signature) == (found.verdict == "fail" or found.unexplained)
    assert found.evidence or not found.signature


def places_that_can_fail():
    names = {maker.__name__ for maker in MAKERS}
    for file in Path(harnesstrace.criteria.__file__).parent.glob("*/*.py"):
        calls = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))
        yield from ((str(file), call.lineno) for call in calls if getattr(call.func, "id", None) in names)


def test_every_place_that_can_fail_and_every_breach_and_allowance_is_reached(monkeypatch):
    stories = [*map(tell, WAYS), *(told(criterion, bad=True) for criterion in CASES)]
    reached, standing, speaking = set(), set(), set()

    def weigh(violation):
        found = best_excuse(violation)
        speaking.add(found and found[1].name)
        if not found or found[0] is Evidence.DOUBTS:
            standing.add(violation.breach)
        return found

    monkeypatch.setattr(accounting, "best_excuse", weigh)

    def note(frame, event, _):
        if event == "call" and frame.f_code is verdicts.failed.__code__:
            while frame.f_code.co_filename == inspect.getfile(verdicts):
                frame = frame.f_back
            reached.add((frame.f_code.co_filename, frame.f_lineno))

    sys.setprofile(note)
    try:
        for story in stories:
            story.report()
    finally:
        sys.setprofile(None)
    places = set(places_that_can_fail())
    assert len(places) > 80 and places - reached == set()
    assert set(Breach) - standing == set()
    assert {each.name for each in ALLOWANCES} - speaking == NEED_ANOTHER_RECORDING
