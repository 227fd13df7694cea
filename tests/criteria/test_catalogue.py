import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.ingest import Event, StoredSpan
from tests.criteria.stories import CASES, told
from tests.support import verdicts


def test_every_criterion_has_a_story_a_summary_and_a_fix():
    assert CASES.keys() == catalogue().keys()
    assert sum(each.layer == "harness" for each in catalogue().values()) == 72
    assert all(each.summary and each.fix for each in catalogue().values())


@pytest.mark.parametrize("criterion", CASES)
def test_the_defect_fails_its_criterion_and_no_other_of_the_harness(criterion):
    run = told(criterion, bad=True).report()
    verdict = next(each for each in run.verdicts if each.criterion == criterion)
    assert verdict.verdict == "fail", verdict
    assert verdict.evidence
    assert {each.criterion for each in run.failures} <= {criterion}


@pytest.mark.parametrize("criterion", CASES)
def test_the_near_miss_passes_with_no_finding(criterion):
    run = told(criterion, bad=False).report()
    assert verdicts(run)[criterion] == "pass"
    assert not run.failures


@pytest.mark.parametrize("criterion", CASES)
def test_with_a_view_missing_it_is_unknown(criterion):
    story = told(criterion, bad=criterion != "lifecycle/transient-retried")
    spans = story.without(CASES[criterion].without)
    if criterion == "lifecycle/transient-retried":
        spans = [span for span in spans if span.attributes.get(semconv.HTTP_STATUS) != 200]
    run = story.report(spans)
    assert verdicts(run)[criterion] == "unknown"
    assert not any("crashed" in each.message for each in run.verdicts)


@pytest.mark.parametrize("bad", [True, False])
@pytest.mark.parametrize("criterion", CASES)
def test_without_content_each_verdict_is_the_same_or_unknown(criterion, bad):
    story = told(criterion, bad)
    full, hidden = verdicts(story.report()), verdicts(story.report(story.spans(content=False)))
    assert {name: (full[name], now) for name, now in hidden.items() if now not in (full[name], "unknown")} == {}


_told = {}


@given(st.sampled_from(sorted(CASES)), st.booleans(), st.lists(st.booleans(), max_size=3), st.booleans(), st.randoms())
def test_the_outcome_never_moves_a_verdict(criterion, bad, outcomes, as_evaluation, random):
    story = _told.get((criterion, bad)) or _told.setdefault((criterion, bad), told(criterion, bad))
    story.policy["outcome_evaluation"] = "graded"
    spans = story.spans()
    before, root = story.report(spans), next(span for span in spans if span.parent_id is None)
    for number, success in enumerate(outcomes):
        if as_evaluation:
            event = Event(
                semconv.EVALUATION_EVENT,
                0,
                {semconv.EVALUATION_NAME: "graded", semconv.EVALUATION_SCORE: float(success)},
            )
            spans[spans.index(root)] = root = replace(root, events=[*root.events, event])
        else:
            facts = {semconv.KIND: "outcome", semconv.RUN_ID: before.id, semconv.OUTCOME_SUCCESS: success}
            spans.append(
                StoredSpan(
                    root.trace_id,
                    f"{number + 1:016x}",
                    root.span_id,
                    "outcome",
                    root.end + number,
                    root.end + number,
                    facts,
                )
            )
    random.shuffle(spans)
    after = story.report(spans)
    assert after.outcome == ("unknown" if not outcomes else "success" if outcomes[-1] else "failure")
    assert (after.verdicts, after.harness_score) == (before.verdicts, before.harness_score)
