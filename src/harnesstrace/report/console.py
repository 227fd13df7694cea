"""Building blocks for terminal output. All text goes through `Text`, so none is read as markup."""

import os
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from harnesstrace.report.text import inert, one_line, tone
from harnesstrace.scoring.report_model import Evidence

SEVERITY_STYLES = {
    "high": "bold red",
    "medium": "bold yellow",
    "low": "bold cyan",
    "advice": "bold blue",
    "unexplained": "bold magenta",
}
_TONE_STYLES = {"none": "dim", "good": "green", "fair": "yellow", "bad": "red"}
_WIDEST = 110
_EXCERPT_END = 100


def console_on(stream: TextIO) -> Console:
    console = Console(
        file=stream,
        markup=False,
        highlight=False,
        emoji=False,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )
    console.width = min(console.width, _WIDEST) if console.is_terminal or "COLUMNS" in os.environ else 80
    return console


def say(console: Console, text: str | Text, indent: int = 0, style: str = "") -> None:
    line = text if isinstance(text, Text) else Text(inert(text), style=style)
    fits = line.plain.isprintable() and line.cell_len <= console.width - indent
    segments: list[Segment] = []
    for piece in [line.copy()] if fits else line.wrap(console, console.width - indent):
        piece.rstrip()
        segments += (Text(" " * indent) + piece).render(console, "\n") if piece else [Segment.line()]
    console.print(Segments(segments), crop=False)  # As a `Text` it would be laid out once more.


def heading(console: Console, title: str) -> None:
    console.print()
    say(console, title, style="bold")


def table(
    console: Console,
    header: Sequence[str] | None,
    rows: Iterable[Sequence[str | Text]],
    right: Iterable[int] = (),
    indent: int = 2,
) -> None:
    rows, flush_right = list(rows), set(right)
    if not rows:
        return
    grid = Table(box=None, show_header=header is not None, header_style="dim", pad_edge=False, padding=(0, 1))
    for index in range(len(rows[0])):
        grid.add_column(
            Text(one_line(header[index]) if header else ""),
            justify="right" if index in flush_right else "left",
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(one_line(cell)) for cell in row))
    for segments in console.render_lines(Padding(grid, (0, 0, 0, indent), expand=False), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def shortened(text: str) -> str:
    """Keep the two ends of a long excerpt."""
    return text if len(text) <= 2 * _EXCERPT_END else f"{text[:_EXCERPT_END]} … {text[-_EXCERPT_END:]}"


def evidence(console: Console, items: Iterable[Evidence], indent: int) -> None:
    rows = [
        (Text(each.view + (f" L{each.line}" if each.line else ""), style="magenta"), shortened(each.excerpt))
        for each in items
    ]
    table(console, None, rows, indent=indent)


def score_style(score: float | None) -> str:
    return _TONE_STYLES[tone(score)]
