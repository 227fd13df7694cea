"""What the installed package says to a user, who has no clone of the repository."""

import io
import re

import click
import pytest
from click.testing import CliRunner

import harnesstrace
from harnesstrace.cli import COMMANDS, main
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.report import terminal
from harnesstrace.report.reference import definitions
from harnesstrace.scoring.report_model import Rerun
from tests.criteria.stories import told
from tests.support import ROOT


def explain(*words):
    return CliRunner().invoke(main, ["explain", *words])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_has_help_and_each_summary_fits_the_list_of_commands(name):
    command = main.get_command(None, name)
    assert [each.name for each in command.params if isinstance(each, click.Option) and not each.help] == []
    assert command.help.splitlines()[0] in CliRunner().invoke(main, ["--help"], terminal_width=78).output


@pytest.mark.parametrize("criterion", catalogue())
def test_explain_gives_an_example_with_its_evidence(criterion):
    example = explain(criterion).output.partition("Example of a finding\n")[2]
    assert re.search(r"(?m)^    (asked|ran|recorded|shown|returned) ", example)


def test_explain_defines_terms():
    assert explain("coverage").output.startswith("coverage: The share")
    assert explain("Hidden", "failures").output.startswith("hidden failure: ")
    assert explain("coverge").exit_code == 2 and "did you mean 'coverage'" in explain("coverge").output


def test_each_tooltip_of_the_page_is_in_the_glossary():
    page = "".join(file.read_text("utf-8") for file in (ROOT / "src/harnesstrace/report/page").iterdir())
    used = set(re.findall(r'\b(?:term|fact)\("([\w ]+)"', page))
    assert len(used) > 5 and used <= definitions().keys()


def test_a_replay_does_not_suggest_showing_a_run_that_is_not_in_the_journal():
    told("context/truncation-disclosed", bad=True, journal=True)
    report, analysed, replayed = harnesstrace.analyze(), io.StringIO(), io.StringIO()
    terminal.write(report, analysed)
    report.replay = Rerun([], [], [])
    terminal.write(report, replayed)
    assert "harnesstrace show" in analysed.getvalue() and "harnesstrace show" not in replayed.getvalue()
