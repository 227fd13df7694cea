"""Finds regular expressions whose time grows faster than their input: `python -m benchmarks.patterns [TEXT]`.

Each pattern is run the way that the source calls it, on long inputs derived from its own syntax tree. The exit status
is 1 if any is super-linear. TEXT keeps only the patterns whose place holds it.
"""

import re
import signal
import sys
import time
from collections.abc import Iterator
from re import _parser

from tests.patterns import Use, characters, children, uses

SHORT, LONG = 3_000, 24_000
"""Characters. From one to the other, linear time grows 8 times and quadratic time 64 times."""
MOST_GROWTH = 24
SUSPECT = 0.000_3
"""Seconds on the short input. A pattern that is faster than this is not tried on the long one."""
PATIENCE = 0.5
"""Seconds, after which one call is stopped."""
ALPHABET = "a0 \n_-./A,\t\"'\\:é"
ENDINGS = ("", "\0é\0")


def example(sequence, alphabet: str, variant: int = 0) -> str:
    """Return a short text that the sequence is likely to match. Variants differ in their choices."""
    text = ""
    for node in sequence:
        kind = str(node[0])
        if kind == "LITERAL":
            text += chr(node[1])
        elif kind in ("IN", "ANY", "NOT_LITERAL"):
            choices = characters(node, alphabet) or [""]
            text += choices[variant % len(choices)]
        elif kind.endswith("_REPEAT"):
            text += example(node[1][2], alphabet, variant) * max(node[1][0], variant % 2)
        elif not kind.startswith("ASSERT") and (inner := children(node)):
            text += example(inner[variant % len(inner)], alphabet, variant)
    return text


def pumps(sequence, alphabet: str, choice: int, before: str = "") -> Iterator[tuple[str, str]]:
    """Yield a prefix and a text to repeat after it, for each unbounded repeat in the sequence."""
    for at, node in enumerate(sequence):
        if not children(node):
            continue
        prefix = before + example(sequence[:at], alphabet, choice)
        for inner in children(node):
            yield from pumps(inner, alphabet, choice, prefix)
        if not str(node[0]).endswith("_REPEAT") or node[1][1] != _parser.MAXREPEAT:
            continue
        rest = sequence[at + 1 :]
        stops = {1, *(end for end, each in enumerate(rest) if children(each)), *(len(rest) - back for back in (0, 1))}
        afters = ["", " ", "-", *(example(rest[:stop], alphabet, variant) for stop in stops for variant in (0, 1))]
        yield "", prefix
        for body in dict.fromkeys(example(node[1][2], alphabet, variant) for variant in range(len(alphabet))):
            for after in afters:
                yield from ((prefix, body + after), ("", prefix + body + after))


def seconds(use: Use, text: str) -> float:
    subject = text.encode() if isinstance(use.pattern.pattern, bytes) else text
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        use.pattern.findall(subject) if use.method == "search" else getattr(use.pattern, use.method)(subject)
    except TimeoutError:
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.perf_counter() - start


def slow_input(use: Use) -> str | None:
    """Describe an input on which the pattern's time grows faster than the input, if one is found."""
    alphabet = "".join(dict.fromkeys(ALPHABET + re.sub(r"\w", "", use.text)))
    tree = _parser.parse(use.text, use.pattern.flags)
    candidates = [each for choice in range(3) for each in pumps(tree, alphabet, choice)]
    if candidates:
        candidates += [("", one + other) for one in alphabet for other in alphabet]
    for prefix, pump in dict.fromkeys(candidates):
        for ending in ENDINGS if pump else ():
            short, long = (prefix + pump * (size // len(pump)) + ending for size in (SHORT, LONG))
            if seconds(use, short) < SUSPECT:
                continue
            bound = MOST_GROWTH * min(seconds(use, short), seconds(use, short))
            # A busy machine only adds time, so the long input must be slow on every try.
            if all((taken := seconds(use, long)) >= bound for _ in range(4)):
                return f"{prefix!r} + {pump!r} * n + {ending!r}: {taken:.2f} s for {LONG:,} characters"
    return None


def _stop(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    signal.signal(signal.SIGVTALRM, _stop)
    chosen = [use for use in uses() if "".join(sys.argv[1:]) in use.place]
    slow = 0
    for use in chosen:
        if found := slow_input(use):
            slow += 1
            print(f"{use.place}: {use.method} {use.text[:150]}\n    {found}", flush=True)
    print(f"{slow} of {len(chosen)} uses of regular expressions are super-linear")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
