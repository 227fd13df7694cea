"""Each pair has one right reading: a doubt is as wrong for it as a false pass."""

import json

import pytest

from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.amounts import Amount, gives_the_loss, is_near, stated_losses

LINES = "".join(f"line {number} of the build says {number * 7919}\n" for number in range(100))
SENTENCE = "The parcel left the depot on Monday and weighs 12.5 kilograms in all."
ORDER = {"id": "A-1", "paid": False, "total": -25.5, "items": ["tea", "cups", "a pot"], "to": {"city": "Oslo"}}
TEXT = json.dumps(ORDER)


def order(**changes):
    return json.dumps({key: value for key, value in {**ORDER, **changes}.items() if value is not ...})


FATES = {
    Fate.WHOLE: [
        (SENTENCE, f"<result>{SENTENCE}</result>"),
        (SENTENCE, SENTENCE.replace(" and ", "\nand ")),
        (LINES, json.dumps(LINES)),
        (LINES, "".join(f"{number:6}\t{line}" for number, line in enumerate(LINES.splitlines(True), 1))),
        (f"\x1b[31m{SENTENCE}\x1b[0m", SENTENCE),
        ("ok", "Result: ok"),
        ("订单已经发货", "结果：订单已经发货。"),
        (TEXT, repr(ORDER)),
        (TEXT, json.dumps({"result": ORDER, "took": 3})),
        (TEXT, json.dumps(ORDER, sort_keys=True, indent=1)),
        (TEXT, order(to=json.dumps(ORDER["to"]))),
        ('{"order_id": 7, "note": null}', '{"orderId": 7}'),
        ('{"name": "Ann", "paid": true}', "name: Ann\npaid: yes"),
    ],
    Fate.CHANGED: [
        (SENTENCE, SENTENCE.replace("12.5", "125")),
        (SENTENCE, SENTENCE.replace("12.5", "-12.5")),
        (SENTENCE, SENTENCE.replace("12.5", "112.5")),
        (SENTENCE, SENTENCE.replace("Monday", "Friday")),
        ("Zoë wohnt in Köln", "Zoë wohnt in Köln".encode().decode("latin-1")),
        (TEXT, order(paid=True)),
        (TEXT, order(total=25.5)),
        (TEXT, order(to={"city": "Rome"})),
        (TEXT, order(items=["tea", "mugs", "a pot"])),
        ('{"name": "Ann", "paid": true}', "name: Ann\npaid: no"),
    ],
    Fate.CUT: [
        (LINES, LINES[:1000]),
        (LINES, LINES[1000:]),
        (LINES, LINES[:1000] + "\n[...]\n" + LINES[-1000:]),
        (LINES, LINES.replace("line 50 of the build says 395950\n", "")),
        (TEXT, order(items=["tea"])),
    ],
    Fate.PROJECTED: [(TEXT, order(to=...)), (TEXT, order(paid=..., total=...))],
    Fate.REPLACED: [(SENTENCE, "None"), (LINES, "Done."), (SENTENCE, "")],
    Fate.UNCLEAR: [
        (SENTENCE, SENTENCE.replace("left", "never left")),
        (SENTENCE, SENTENCE.replace("12.5", "twelve")),
        ("approved", "not approved"),
        ("if a:\n    run(the_first_step)\n    stop()", "if a:\n    run(the_first_step)\nstop()"),
        (TEXT, order(to=..., address={"town": "Oslo"})),
    ],
}


@pytest.mark.parametrize(
    ("fate", "source", "target"),
    [(fate, *pair) for fate, pairs in FATES.items() for pair in pairs],
    ids=lambda value: str(value)[:20],
)
def test_the_fate(fate, source, target):
    assert align(source, target).fate is fate


@pytest.mark.parametrize(("start", "end"), [(0, 1000), (1000, len(LINES)), (1000, 2000)])
def test_a_cut_is_measured(start, end):
    found = align(LINES, LINES[start:end])
    assert (found.head, found.tail) == (start == 0, end == len(LINES))
    assert found.kept == pytest.approx(end - start, abs=2)
    assert found.kept + len(found.cut_text) == len(LINES.strip())


@pytest.mark.parametrize("text", ["125", "-25", "1.25", "1,25", "25.5", "25,5", "25th", "x25"])
def test_a_part_of_a_word_or_number_is_not_contained(text):
    assert not contains(f"it is {text} now", "25") and contains(f"it is {text} or 25.", "25")


def test_only_amounts_that_were_lost_are_read():
    assert stated_losses("[showing 20 lines of 900; 1.5k chars omitted]") == [Amount(1500, "char")]
    assert stated_losses("[truncated 2 MB]") == [Amount(2e6, "byte")]


CUT = align(LINES, LINES[: LINES.index("line 50 ")])
LOST = len(CUT.cut_text)


@pytest.mark.parametrize(("unit", "real"), [("line", 50), ("char", LOST), ("byte", LOST)])
def test_a_stated_loss_may_be_a_tenth_off(unit, real):
    found = [is_near(Amount(real * share, unit), CUT) for share in (0, 0.75, 0.92, 1.08, 1.25)]
    assert found == [False, False, True, True, False]


def test_tokens_and_other_units_are_never_called_wrong():
    assert [is_near(Amount(LOST * share, "token"), CUT) for share in (0.05, 0.25, 2)] == [None, True, None]
    assert is_near(Amount(3, "file"), CUT) is None


def test_a_number_gives_the_loss_only_if_it_is_the_loss_or_the_whole():
    numbers = (50, LOST, len(LINES), 1, 7, 70, len(LINES) + 200)
    assert [gives_the_loss(f"[{number} ...]", CUT) for number in numbers] == [True] * 3 + [False] * 4
