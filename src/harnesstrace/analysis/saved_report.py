"""Reads a saved JSON report."""

import os
import re
from pathlib import Path

import msgspec

from harnesstrace.analysis.report_migration import migrate
from harnesstrace.ingest import DumpError
from harnesstrace.scoring.report_model import SCHEMA, Report
from harnesstrace.settings.gates_table import LEAST_COVERAGE
from harnesstrace.wire.jsontext import DECODE_ERRORS

_OPENING = re.compile(r'\s*\{\s*"(?:schema|delivery|findings|generator|summary|runs)"\s*:')


class _Versioned(msgspec.Struct):
    schema: int


def is_report(path: str | os.PathLike[str]) -> bool:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return bool(_OPENING.match(file.read(200)))
    except (OSError, UnicodeDecodeError):
        return False


def load_report(path: str | os.PathLike[str], least_coverage: float = LEAST_COVERAGE) -> Report:
    """Read a report. One of an earlier schema is scored anew, and gets no score below `least_coverage`."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).schema) > SCHEMA:
            raise DumpError(f"{path}: a report of schema {version}, which needs a later harnesstrace")
        if version < SCHEMA:
            return migrate(msgspec.json.decode(text), least_coverage)
        return msgspec.json.decode(text, type=Report)
    except OSError as error:
        raise DumpError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DumpError(f"{path}: not UTF-8 text; save the report with --output") from None
    except (*DECODE_ERRORS, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DumpError(f"{path}: not a harnesstrace JSON report: {error}") from None
