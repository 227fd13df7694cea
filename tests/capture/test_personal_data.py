"""The ready-made `redact` sets. The addresses and numbers are made up, or are the networks' test numbers."""

import json
import random
import re
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.redaction import PLACEHOLDER, Redactor, personal
from harnesstrace.settings.recorder import REDACT_SETS, check_table
from harnesstrace.settings.settings_file import SettingsError
from harnesstrace.testing import run_tool
from tests.story import Story
from tests.support import journal_text

redact = Redactor(REDACT_SETS)
VALUES = {
    "email": ["ann@shop.test", "ann.o'neil+news@mail.shop-1.co.uk", "jörg@müller.test", "ann%40shop.test"],
    "phone": [
        *("+44 20 7946 0958", "+14155550132", "+49 (0)30 901820", "+33 1 99 00 12 34", "(+351) 912 345 678"),
        *("(415) 555-0132", "415-555-0132", "1-800-555-0199", "020 7946 0958", "01.99.00.12.34"),
    ],
    "card": ["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"],
}


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind in VALUES for value in VALUES[kind]])
def test_a_value_and_nothing_else_is_replaced_in_any_encoding(kind, value):
    for form in ("§", "Reach me at §.", "one\n§\ttwo", "a,§,b", "<§>", "to=§&n=1", "电话§。", "'§'"):
        for encode in (str, json.dumps, lambda text: json.dumps({"body": json.dumps([text])})):
            result = redact(encode(form.replace("§", value)), b"key")
            assert PLACEHOLDER.sub(r"\1", result) == encode(form.replace("§", kind))


@pytest.mark.parametrize("text", ["phone: 4155550132", '{"mobile_number": "98765 43210"}', "Call me on 555-0132"])
def test_bare_digits_are_a_phone_number_after_a_word_that_says_so(text):
    assert PLACEHOLDER.search(redact(text, b"key"))[1] == "phone"


@pytest.mark.parametrize(
    "text",
    [
        "npm i react@18.2.0 @types/node logo@2x.png git@host.test:shop.git",
        "2031-04-05 10:11:12+02:00, 05.04.2031 10:11, 192.168.100.200, 1927384756, +0.123456789, +12.3456789",
        "4111111111111112 1927384756123456 0.4111111111111111 id_4111111111111111",
        "550e8400-0123-4567-8901-446655440000 and 100 200 3000",
    ],
)
def test_other_numbers_and_at_signs_stay(text):
    assert redact(text, b"key") == text


def test_of_the_ten_last_digits_of_a_card_exactly_one_passes():
    chance = random.Random(1)
    for _ in range(50):
        start = f"4{chance.randrange(10**14):014}"
        assert sum(redact(f"{start}{digit}", b"key").startswith("[") for digit in range(10)) == 1


def test_a_number_has_one_placeholder_however_it_is_grouped_and_json_stays_json():
    inner = json.loads(redact(json.dumps({"body": json.dumps({"card": 4111111111111111})}), b"key"))["body"]
    assert json.loads(inner) == {"card": redact("4111 1111 1111 1111", b"key")}


def test_the_sets_work_from_the_settings_file_and_from_the_call():
    Path("harnesstrace.toml").write_text('[recording]\nredact = ["+email"]')
    harnesstrace.instrument(redact=["+card"])
    with harnesstrace.run("r"):
        run_tool("read", "ann@shop.test paid with 4111 1111 1111 1111 from +44 20 7946 0958")
    assert {match[1] for match in PLACEHOLDER.finditer(journal_text())} == {"email", "card"}


def test_no_regular_expression_is_taken_for_a_set_and_a_misspelt_set_is_an_error():
    assert tuple(personal.SETS) == REDACT_SETS
    for name in REDACT_SETS:
        with pytest.raises(re.error):
            re.compile(name)
    with pytest.raises(SettingsError, match=r"no set '\+emails'; the sets are \+email, \+phone, \+card"):
        check_table({"redact": ["+emails"]}, "settings")


def test_personal_data_that_the_model_is_shown_is_no_leaked_secret():
    with Story(redact=REDACT_SETS).told() as story:
        story.call("ann@shop.test paid with 4111 1111 1111 1111")
        story.end("It was ann@shop.test.")
    assert not [each for each in story.report().verdicts if "secret" in each.criterion and each.verdict != "n/a"]
