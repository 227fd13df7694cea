"""What is known of a provider stays in its module under `wire/providers/`."""

import ast
import re
import subprocess
import sys

import pytest

from harnesstrace.wire.providers import PROVIDERS, traits_of
from harnesstrace.wire.providers.provider import Traits
from tests.support import ROOT

PACKAGE = ROOT / "src" / "harnesstrace"
APIS = {provider.api for provider in PROVIDERS}
VENDORS = {provider.vendor.rpartition(".")[2] for provider in PROVIDERS}
BRANDS = VENDORS | {"azure", "vertex", "claude", "gpt", "deepseek", "mistral", "kimi", "glm"}


def names_in_code(source):
    """The APIs and brands in the identifiers and strings of a module. Docstrings, which users read, may name them."""
    tree = ast.parse(source)
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    found = set()
    for node in ast.walk(tree):
        if id(node) in prose:
            continue
        texts = [value for _, value in ast.iter_fields(node) if isinstance(value, str)]
        found |= BRANDS & set(re.findall("[a-z]+", " ".join(texts).lower()))
        if isinstance(node, ast.Constant):
            found |= APIS & set(texts)
    return found


def compares_an_api_with_a_name(source):
    """Two requests' APIs may be compared, and an API looked up in wire's own `SERVERS`, but nothing else."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) != "SERVERS":
            are_apis = [
                re.search(r"\.(api|API\)|vendor)$", ast.unparse(side)) for side in (node.left, *node.comparators)
            ]
            if any(are_apis) and not all(are_apis):
                return True
    return False


def test_no_criterion_names_a_provider():
    named = {file.name: names_in_code(file.read_text("utf-8")) for file in (PACKAGE / "criteria").rglob("*.py")}
    assert len(named) > 70
    assert {file: names for file, names in named.items() if names} == {}


def test_no_code_outside_wire_tests_the_name_of_an_api():
    sources = {file: file.read_text("utf-8") for file in PACKAGE.rglob("*.py") if PACKAGE / "wire" not in file.parents}
    mentioning = {file: text for file, text in sources.items() if re.search(r"\.(api|API|vendor)\b", text)}
    assert [file.name for file, text in mentioning.items() if compares_an_api_with_a_name(text)] == []


@pytest.mark.parametrize(
    "source", ['request.api != "responses"', "call.api in _SOME_APIS", 'attributes.get(semconv.API) == "chat"']
)
def test_a_comparison_with_a_name_is_caught(source):
    assert compares_an_api_with_a_name(source)


@pytest.mark.parametrize("source", ['x = ("messages",)', 'name.startswith("deepseek")', "import wire.openai_chat"])
def test_a_name_in_code_is_caught(source):
    assert names_in_code(source)


def test_an_api_has_the_same_traits_wherever_it_is_hosted():
    assert all(traits_of(provider.api) == provider.traits for provider in PROVIDERS)
    assert traits_of(None) == traits_of("a newer API") == Traits()


def test_reading_requests_imports_nothing_that_writes_replies():
    code = "import sys, harnesstrace.recording, harnesstrace.capture.setup; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "harnesstrace.wire.providers.openai_chat" in loaded
    assert [name for name in loaded if re.match(r"harnesstrace\.wire\..*(serv|client)", name)] == []
