"""No regular expression has one of the usual shapes that take super-linear time.

`python -m benchmarks.patterns` measures each pattern, and so finds the other shapes too.
"""

import re
from itertools import pairwise
from re import _parser

import pytest

from tests.patterns import Use, characters, children, uses

ALPHABET = "".join(map(chr, range(9, 127))) + "é…："
ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "IN", "ANY")


def chain(sequence):
    """Return the nodes of a sequence, with plain groups opened."""
    return [inner for node in sequence for inner in (chain(node[1][-1]) if str(node[0]) == "SUBPATTERN" else [node])]


def is_unbounded(node):
    return str(node[0]).endswith("_REPEAT") and node[1][1] == _parser.MAXREPEAT


def backtracks(node):
    return is_unbounded(node) and str(node[0]) != "POSSESSIVE_REPEAT"


def is_optional(node):
    return str(node[0]).endswith("_REPEAT") and node[1][0] == 0


def class_of(node):
    """Return the characters of a node that is one character or a repeat of one. It is empty for any other."""
    if str(node[0]).endswith("_REPEAT") and len(node[1][2]) == 1:
        return class_of(node[1][2][0])
    return set(characters(node, ALPHABET)) if str(node[0]) in ONE_CHARACTER else set()


def scans_again(nodes):
    """Tell whether a search can start again inside a long run that it has just scanned in vain."""
    at = next((at for at, node in enumerate(nodes) if is_unbounded(node)), None)
    if at is None or all(map(is_optional, nodes[at + 1 :])) or not (run := class_of(nodes[at])):
        return False
    required = [node for node in nodes[at + 1 :] if not is_optional(node)]
    if at and len(required) == 1 and class_of(nodes[0]) <= class_of(required[0]):
        return False  # A second start inside the run would have ended the first match.
    return all(class_of(node) & run for node in nodes[:at])


def splits_a_run(nodes):
    """Tell whether two repeats can share one run of characters in many ways, before something that may fail."""
    repeats = [at for at, node in enumerate(nodes) if backtracks(node)]
    for first, second in pairwise(repeats):
        shared = class_of(nodes[first]) & class_of(nodes[second])
        is_bridged = all(is_optional(node) or class_of(node) & shared for node in nodes[first + 1 : second])
        if shared and is_bridged and not all(map(is_optional, nodes[second + 1 :])):
            return True
    return False


def nests_repeats(node):
    """Tell whether a repeat's body can be nothing but another repeat."""
    if not backtracks(node):
        return False
    required = [each for each in chain(node[1][2]) if backtracks(each) or not is_optional(each)]
    return len(required) == 1 and backtracks(required[0])


def is_ambiguous(sequence):
    nodes = chain(sequence)
    if splits_a_run(nodes) or any(map(nests_repeats, nodes)):
        return True
    return any(is_ambiguous(inner) for node in nodes for inner in children(node))


def is_suspect(use):
    tree = _parser.parse(use.text, use.pattern.flags)
    nodes = chain(tree)
    choices = list(map(chain, children(nodes[0]))) if len(nodes) == 1 and str(nodes[0][0]) == "BRANCH" else [nodes]
    # A last alternative that takes any word keeps the search from starting again inside one.
    skips_words = len(choices) > 1 and any(len(each) == 1 and is_unbounded(each[0]) for each in choices)
    return is_ambiguous(tree) or (use.method == "search" and not skips_words and any(map(scans_again, choices)))


@pytest.mark.parametrize(
    ("pattern", "method", "expected"),
    [
        (r"\w+@", "search", True),
        (r"\w+@", "match", False),
        (r"\b\w+@", "search", False),
        (r"key\w*=", "search", True),
        (r"<think>[\s\S]*?</think>", "search", True),
        (r"\s*\n\s*#", "match", True),
        (r"(?:\w+ ?)+$", "match", True),
        (r"\w+(?: \w+)*", "search", False),
    ],
)
def test_the_usual_shapes_are_told_from_their_harmless_forms(pattern, method, expected):
    assert is_suspect(Use("", re.compile(pattern), method)) is expected


def test_no_pattern_of_the_product_has_such_a_shape():
    found = uses()
    assert len(found) > 500
    suspects = [f"{use.place}: {use.text}" for use in found if is_suspect(use)]
    assert not suspects, "anchor the pattern, bound its repeat, or make the repeat possessive"
