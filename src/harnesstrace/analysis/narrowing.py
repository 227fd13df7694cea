"""For the commands about one run: the lines of a large journal that it needs, as a small file."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harnesstrace.analysis import read_dumps
from harnesstrace.analysis.choosing import runs_named, with_earlier_turns
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.store.indexed import IndexedJournal, through_index
from harnesstrace.ingest.io.trace_lines import places_in, standalone_line


@contextlib.contextmanager
def narrowed(
    name: str,
    paths: Sequence[str],
    scorer: Scorer,
    jobs: int,
    progress: Progress = lambda _: None,
    *,
    whole_chat: bool = False,
) -> Iterator[tuple[Sequence[str], dict[str, str]]]:
    """Paths that hold the run, and by each of those the file that it stands for. Other dumps stay as they are."""
    with tempfile.TemporaryDirectory(prefix="harnesstrace-") as folder:

        def copy_run(journal: IndexedJournal) -> dict[str, str]:
            outlines = journal.outlines()
            chosen = runs_named(name, outlines)
            chosen = with_earlier_turns(chosen, outlines) if whole_chat else chosen
            wanted = {trace_id for each in chosen for trace_id in (each.trace_id, *each.earlier.split())}
            return _copy_lines(places_in(lines for own in journal.located(wanted).values() for lines in own), folder)

        def read(named: list[str], files: list[str]) -> dict[str, str] | None:
            return through_index(named, files, replace(scorer, marks=False), jobs, progress, copy_run)

        originals = read_dumps(paths, scorer.project, read)
        yield (paths, {}) if originals is None else (list(originals), originals)


def _copy_lines(places: dict[str, list[tuple[int, int]]], folder: str) -> dict[str, str]:
    """Copy the lines at these places into the folder. Return, by each copy, the file that it came from."""
    originals = {os.path.join(folder, f"{number}.jsonl"): path for number, path in enumerate(places)}
    for copy, path in originals.items():
        with open(path, "rb") as source, open(copy, "wb") as target:
            for offset, size in places[path]:
                source.seek(offset)
                target.write(standalone_line(source.read(size), source, path))
    return originals
