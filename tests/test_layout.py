"""No files import each other in a circle."""

import ast
import graphlib

from tests.support import ROOT

FILES = {
    ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): ast.parse(file.read_text("utf-8"))
    for top in (ROOT / "src", ROOT / "instrumentations")
    for file in top.rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imported(tree)) & FILES.keys() for name, tree in FILES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)
