"""Each threshold of the alignment, with the last value on one side of it and the first on the other."""

import json

import pytest

from harnesstrace.align.diff.alignment import Alignment, Fate, Loss, Method
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.decode import NOT_DATA, data_in, embedded_data
from harnesstrace.align.diff.highlight import marked
from harnesstrace.align.diff.renderings import align_rendering
from harnesstrace.align.diff.scalars import may_be_one_value
from harnesstrace.align.diff.sequences import TooLarge, common_stretches, equal_runs, start_in
from harnesstrace.align.diff.structures import align_structures
from harnesstrace.align.diff.texts import align_texts, contains
from harnesstrace.align.notices.amounts import Amount, gives_the_loss, is_near
from harnesstrace.align.notices.wording import Disclosure, Wording

PROSE = " ".join(f"w{number * 7919 % 10007}" for number in range(2000))
THRESHOLDS = []


def turns_at(first):
    """Declare that the function is true just below this value, and false at it."""
    return lambda holds: THRESHOLDS.append(pytest.param(holds, first, id=holds.__name__)) or holds


def cut(lost, kept=10_000):
    return Alignment(Method.TEXTUAL, kept, (Loss("x" * lost),))


@turns_at(6)
def a_result_is_found_inside_wrappers(layers):
    wrapped = {"id": 1, "paid": True}
    for _ in range(layers):
        wrapped = {"result": wrapped}
    return align('{"id": 1, "paid": true}', json.dumps(wrapped)).method is Method.STRUCTURAL


@turns_at(25)
def a_record_may_be_a_wrapper(fields):
    wrapper = {"result": {"id": 1, "paid": True}, **{f"k{number}": None for number in range(fields - 1)}}
    return align('{"id": 1, "paid": true}', json.dumps(wrapper)).method is Method.STRUCTURAL


@turns_at(7)
def a_word_beside_a_short_text_may_change_it(words):
    source = " ".join(PROSE.split()[:words])
    return align_texts(source, f"not {source}").fate is Fate.UNCLEAR


@turns_at(61)
def a_stretch_with_less_in_its_place_is_changed_and_not_lost(size):
    return not align_texts(f"{PROSE[:99]} {'x' * size} {PROSE[-99:]}", f"{PROSE[:99]} y {PROSE[-99:]}").lost


@turns_at(200)
def a_stretch_inside_a_line_may_be_trimmed(size):
    return not align_texts(f"{PROSE[:99]} {'x' * size} {PROSE[-99:]}", f"{PROSE[:99]} {PROSE[-99:]}").lost


@turns_at(100)
def a_word_is_found_after_longer_ones_that_hold_it(others):
    return contains("cats " * others + "cat", "cat")


@turns_at(50_001)
def a_rendering_is_traced(values):
    return align_rendering([7] * values, "7 " * values) is not None


@turns_at(201)
def each_loss_is_marked(losses):
    pieces = [f"<{number}>" for number in range(losses)]
    source, _ = marked(" ".join(pieces), "", Alignment(Method.TEXTUAL, 1, tuple(map(Loss, pieces))))
    return sum(mark == "lost" for mark, _ in source) == losses


@turns_at(61)
def a_field_is_one_value(size):
    return not align_structures({"note": "x" * size}, {"note": "y"}).lost


@turns_at(4)
def records_are_paired_by_a_field(place):
    def record(id, **more):
        return {**{f"k{number}": 0 for number in range(place)}, "id": id, **more}

    found = align_structures([record(1, n=1), record(2, n=2)], [record(2), record(1)])
    return found.fate is Fate.PROJECTED


@turns_at(2**20 + 1)
def a_repr_is_parsed(size):
    return data_in(f"['{'x' * (size - 4)}']") is not NOT_DATA


@turns_at(9)
def each_bracket_in_a_text_is_parsed(brackets):
    return len(list(embedded_data("[1] " * brackets))) == brackets


@turns_at(12)
def a_common_start_may_be_chance(size):
    return not start_in(PROSE, f"Result: {PROSE[:size]}!")[1]


@turns_at(20_001)
def two_sequences_are_compared(items):
    try:
        return bool(equal_runs([0] * 10_000, [0] + [1] * (items - 1)))
    except TooLarge:
        return False


@turns_at(96)
def an_excerpt_of_a_long_line_is_too_short_to_place(size):
    return not common_stretches(PROSE, PROSE[5000 : 5000 + size])


@turns_at(4 * 11 + 48 + 1)
def single_words_are_matched(size):
    return bool(common_stretches(f"{'x' * (size - 12)} herons y fly"[1:], "herons; fly"))


@turns_at(40)
def two_texts_may_be_one_date(size):
    return may_be_one_value("14/05/2026", "2026-05-14".ljust(size, "T"))


@turns_at(1102)
def a_stated_loss_is_near_the_real_one(stated):
    return is_near(Amount(stated, "line"), Alignment(Method.TEXTUAL, 1, (Loss("", items=1000),)))


@turns_at(1001)
def a_stated_number_of_tokens_may_be_the_loss(characters):
    return is_near(Amount(100, "token"), cut(characters))


@turns_at(20_401)
def a_number_is_the_size_of_the_whole(stated):
    return gives_the_loss(f"[{stated}]", cut(10_000))


@turns_at(10)
def a_small_number_must_be_the_exact_loss(stated):
    return not gives_the_loss(f"[{stated}]", cut(10))


@turns_at(3992)
def a_notice_is_read_this_far_into_a_long_text(start):
    return Wording({}).tells(f"{' ' * start}shortened{' ' * 9000}", "cut")


@turns_at(4)
def a_number_is_a_code_and_no_notice(digits):
    return Wording({}).read("7" * digits, "cut") is Disclosure.NO


def test_the_longest_negation_takes_a_notice_back():
    assert not Wording({}).tells("So far, nothing was yet truncated", "cut")
    assert Wording({}).tells("It was not whole, but truncated", "cut")


@pytest.mark.parametrize(("holds", "first"), THRESHOLDS)
def test_each_side(holds, first):
    assert holds(first - 1)
    assert not holds(first)
