"""Marks where turns were erased from a conversation that stays, so that no turn is compared with one across the gap."""

import os
from collections.abc import Sequence
from pathlib import Path

from harnesstrace import semconv
from harnesstrace.analysis.forget.journal_lines import give_to_owner
from harnesstrace.analysis.forget.ownership import OwnedRun
from harnesstrace.analysis.store.links import GAP_CONVERSATION
from harnesstrace.capture.sinks.journal import new_stem
from harnesstrace.capture.sinks.journal_folder import FORGET_FOLDER
from harnesstrace.capture.sinks.otlp_lines import opening, span_line
from harnesstrace.capture.spans.live_span import new_id
from harnesstrace.settings.settings_file import hidden_folder


def mark_gaps(journal: Path, erased: Sequence[OwnedRun]) -> None:
    """Add a loss record after each turn that stays and loses its successor. It holds nothing of the erased turn."""
    staying = {run.previous for run in erased}.difference(erased)
    gaps = [(run.start + 1, run.thread[1]) for run in staying if run and run.thread and not run.is_loss_record]
    if not gaps:
        return
    draft = hidden_folder(journal, FORGET_FOLDER) / f"{new_stem()}.jsonl"
    draft.touch(0o600)
    draft.write_bytes(b"".join(_gap_line(*gap) for gap in gaps))
    latest, _ = max(gaps)
    os.utime(draft, ns=(latest, latest))  # So that retention deletes it with the turns that it follows.
    give_to_owner(draft, journal.stat())
    draft.replace(journal / draft.name)


def _gap_line(time: int, conversation: str) -> bytes:
    attributes = {
        semconv.KIND: semconv.Kind.LOSS.value,
        semconv.RUN_ID: new_id(64),
        semconv.LOSS_REASON: "erased turns",
        GAP_CONVERSATION: conversation,
    }
    head, ids = opening({semconv.VERSION: semconv.FORMAT}), (new_id(128), new_id(64), None)
    return span_line(head, ids, "harnesstrace loss", (time, time), attributes)
