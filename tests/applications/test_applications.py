"""Records a healthy task of two turns on real applications, with nothing declared."""

import pytest

from tests.applications import record, table
from tests.support import tool_at


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gptme", "kimi-cli", "nanobot"])
def test_an_application_is_seen_whole_and_left_unchanged(name, tmp_path):
    environment = tool_at(f"applications/{name}").resolve()
    for kind in ("plain", "recorded"):
        record.record(name, environment, tmp_path, kind)
    row = table.measure(record.describe(name), tmp_path)
    assert row.played and row.linked
    assert len(row.calls) >= 10 and [tool for tool, seen in row.calls if not seen] == []
    assert row.shell_calls and all(row.shell_calls)
    assert (row.score, row.findings, row.differences, row.changed) == (100, [], [], [])
