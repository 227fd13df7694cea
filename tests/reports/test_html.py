import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from harnesstrace import report as formats
from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.settings.project import load_project
from tests.reports.browser import chromium
from tests.support import cli

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed"),
]


@pytest.fixture
def page(journal):
    assert cli("analyze", "--by", "task", "--output", "report.html").returncode == 0
    with chromium() as opened:
        trouble = []
        opened.on("pageerror", trouble.append)
        opened.on("console", lambda message: trouble.append(message.text))
        opened.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        opened.goto(Path("report.html").absolute().as_uri())
        yield opened
        assert not trouble and opened.evaluate("window.owned") is None and opened.locator("img").count() == 0


def test_the_first_screen_is_the_five_part_scorecard(page):
    cards = page.locator(".scorecard .card").all()
    assert [card.locator("h2").text_content() for card in cards] == [
        "Task outcome",
        "Harness score",
        "Trace evidence",
        "State consistency",
        "Response to delegated work",
    ]
    assert all(box["y"] + box["height"] < 900 for box in (card.bounding_box() for card in cards))
    assert page.locator(".heat td.scored").count() == 3


def test_hidden_failures_filter_the_runs_and_hostile_text_stays_text(page):
    page.click(".count.hidden")
    assert page.inner_text("#run-count") == "1 of 3"
    page.click("#run-rows a")
    page.wait_for_selector("dialog[open]")
    assert '<img src=x onerror="window.owned=1">' in page.inner_text("dialog .sides")
    assert "\u202e" not in page.inner_text("body") and "\x1b" not in page.inner_text("body")


def test_a_run_opens_by_keyboard_to_lanes_the_chain_and_a_diff(page):
    page.keyboard.press("/")
    page.keyboard.type("truncation")
    assert (page.locator("#findings .finding:visible").count(), page.inner_text("#run-count")) == (1, "1 of 3")
    page.keyboard.press("Tab")
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("dialog[open]")
    assert page.locator("dialog .lane").all_text_contents() == ["Main", "Subagent 1"]
    assert page.locator("dialog .role").all_text_contents() == ["defect", "answer"]
    assert "the linker is missing" in "".join(page.locator("dialog del").all_text_contents())
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()


def test_a_link_opens_a_finding_and_the_theme_switches(page):
    closed = page.locator("#findings .finding:not([open])").first.get_attribute("id")
    page.goto(f"{page.url}#{closed}")
    page.wait_for_selector(f"#{closed}[open]")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.click("#theme")
    assert page.evaluate(colour) != light


def test_5000_runs_put_only_a_page_of_rows_in_the_document(page):
    report = score_dumps((), Scorer(load_project(), timeline_rows=100))
    report.runs = [replace(report.runs[number % 3], id=f"run{number}") for number in range(5000)]
    with open("report.html", "w", encoding="utf-8") as file:
        formats.write(report, "html", file)
    page.reload()
    assert page.inner_text("#run-count") == "5,000 of 5,000" and page.locator("*").count() < 1500
    page.fill("#search", "run4999")
    assert page.locator("#run-rows tr").count() == 1
