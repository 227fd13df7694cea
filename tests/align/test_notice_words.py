"""The quick look for a notice's words misses none that the pattern finds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace.align.notices.wording import Wording, notice_kinds

WORDING = Wording({"cut": ["gekürzt", "weg"], "failure": ["Fehler (hart)"]})
PIECES = "TRUNCATED|Error|can't|exit code 2|SIGKILL|Gekürzt|WEG|fehler (hart)|no |…|❌|timed out|/tmp/a.log|fine| |\n"


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=4).map("".join), st.sampled_from(notice_kinds()))
def test_it_agrees_with_the_pattern(text, kind):
    notices = WORDING._notices(kind)
    assert notices.may_be_in(text) == bool(notices.pattern.search(text))


@pytest.mark.parametrize(
    ("text", "kind", "told"),
    [
        ("[OUTPUT TRUNCATED]", "cut", True),
        ("(GEKÜRZT)", "cut", True),
        ("der Rest ist WEG", "cut", True),
        ("Exited with code 3", "failure", True),
        ("0 errors", "failure", False),
        ("0 errors, but the upload failed", "failure", True),
        ("twelve herons", "failure", False),
    ],
)
def test_a_notice_is_told_in_any_case_unless_it_is_negated(text, kind, told):
    assert WORDING.tells(text, kind) is told
