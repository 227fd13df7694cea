"""What `confirm` would send: the defect undone, and nothing that the harness kept back. All data is made up."""

import json
import random
import re
import subprocess

import pytest

import harnesstrace
from harnesstrace.analysis.confirm.experiment import experiments
from harnesstrace.analysis.confirm.masks import Masks
from harnesstrace.analysis.confirm.substitutions import substitutions
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.redaction import Redactor
from harnesstrace.runs import build_run
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import load_project
from tests.story import LOG, Story

CUT = "context/truncation-disclosed"
NOTES = (
    "The notes of the north ward say that the patient Orla Quist, member K-4471, was admitted on Monday.\n"
    + LOG
    + "\nHer son is member K-90210, or ivo@quist.test."
)


def run_of(tell):
    with Story().told() as story:
        tell(story)
        story.end("I could not.")
    return build_run("story", story.spans(), Policy()).run


def planned(tell):
    found = experiments(run_of(tell), Scorer(load_project()).criteria.values(), Excerpter(Redactor()))
    return {each.finding.criterion: each for each in found}


def last_result(experiment):
    return [each["content"] for each in experiment.sides[1] if each["role"] == "tool"][-1]


@pytest.mark.parametrize("mask", ["[REDACTED]", "K-**71", "<ID_1>", "K-0000"])
def test_a_cut_is_undone_and_a_mask_stays(mask):
    shown = NOTES.replace("K-4471", mask)[:600]
    result = last_result(planned(lambda s: s.call(NOTES, shown))[CUT])
    assert result.startswith(shown) and "the linker is missing" in result
    assert not re.search("4471|90210|ivo@", result)


@pytest.mark.parametrize("mask", ["[REDACTED]", "<PERSON>", "Jane Doe"])
def test_where_names_are_masked_nothing_new_is_sent(mask):
    found = planned(lambda s: s.call(NOTES, NOTES.replace("Orla Quist", mask)[:600]))
    assert CUT in found and not found[CUT].sides and "masks" in found[CUT].finding.reason


def test_a_mask_in_another_call_counts():
    def tell(s):
        s.call("The bed is booked for member K-1234 until Friday.", "The bed is booked for member *** until Friday.")
        s.call(LOG + " for K-90210", LOG[:600], page=2)

    assert last_result(planned(tell)[CUT]).endswith("the linker is missing for [masked]")


def test_personal_data_in_the_cut_part_is_masked_unless_it_was_sent_anyway():
    def tell(s):
        s.messages[1]["content"] = "I am ann@shop.test."
        s.call(LOG + " ann@shop.test bob@shop.test 219-44-7031 +44 20 7946 0958 on 2031-04-05", LOG[:600])

    assert last_result(planned(tell)[CUT]).endswith(" ann@shop.test [masked] [masked] [masked] on 2031-04-05")


def test_a_field_that_the_harness_removes_stays_out():
    rows = [{"bed": n, "note": f"slept well on night {n}", "diagnosis": "gout", "ward": "north"} for n in range(40)]
    allowed = [{name: value for name, value in row.items() if name != "diagnosis"} for row in rows]
    experiment = planned(lambda s: s.call(rows, json.dumps(allowed[:3])))[CUT]
    assert json.loads(last_result(experiment)) == allowed
    masks = Masks(run_of(lambda s: None))
    masks.learn(json.dumps(rows), repr(allowed)[:700], any_change=True)
    assert json.loads(masks.applied_to(json.dumps(rows), "")) == allowed


def test_a_hidden_exit_status_is_told_without_the_output():
    @harnesstrace.tool
    def shell():
        return subprocess.run("echo Orla Quist has gout; exit 3", shell=True, capture_output=True, text=True).stdout

    def tell(s):
        call_id = s.ask("shell")
        s.show(shell().replace("Orla Quist", "[REDACTED]"), call_id)

    result = last_result(planned(tell)["execution/exit-status-shown"])
    assert result == "[REDACTED] has gout\n\nThe command failed with exit code 3."


def test_a_restored_message_keeps_a_mask_that_came_later():
    def tell(s):
        s.messages[1]["content"] = "Get the nightly build to pass for Orla Quist."
        s.call("The build was started by Orla Quist on the old runner.")
        s.call("module 2 compiled", module=2)
        s.messages[3]["content"] = "The build was started by [REDACTED] on the old runner."
        del s.messages[1]

    sent = json.dumps(planned(tell)["context/instructions-retained"].sides[1])
    assert "nightly build" in sent and "Orla" not in sent


def test_every_mask_in_the_kept_part_of_a_text_is_found():
    chance = random.Random(5)
    for _ in range(100):
        words = [f"w{chance.randrange(500)}" for _ in range(400)]
        masked = dict.fromkeys(chance.sample(range(4, 396, 6), 10), "[X]")
        kept = chance.choice([range(120), range(282, 400), [*range(60), *range(342, 400)]])
        found, rest = substitutions(" ".join(words), " ".join(masked.get(at, words[at]) for at in kept))
        expected = [words[at] for at in masked if at in kept]
        assert {each.before for each in found} <= set(expected)
        assert len(found) + rest.after.count("[X]") == len(expected)
