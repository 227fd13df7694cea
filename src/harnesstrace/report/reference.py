"""Loads the reference texts that ship with the package: the glossary, and an example finding for each criterion."""

import tomllib
from functools import cache
from importlib import resources

import msgspec

from harnesstrace.scoring.report_model import Evidence


class ExampleFinding(msgspec.Struct):
    message: str
    evidence: list[Evidence]


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def glossary() -> dict[str, dict[str, str]]:
    """Return the definitions by topic, and then by term."""
    return tomllib.loads(_read("glossary.toml"))


@cache
def definitions() -> dict[str, str]:
    return {term: meaning for topic in glossary().values() for term, meaning in topic.items()}


def example_findings() -> dict[str, ExampleFinding]:
    """Return an example for each built-in criterion, by its id. `make docs` generates the file."""
    return msgspec.json.decode(_read("examples.json"), type=dict[str, ExampleFinding])
