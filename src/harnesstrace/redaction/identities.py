"""Takes a user's ID out of labels and names, and compares IDs that may have been replaced."""

import functools
import re
from collections.abc import Callable
from typing import Final

from harnesstrace.redaction.pseudonyms import PSEUDONYM, pseudonym

_NAMES_A_USER: Final = re.compile(r"(?i)(?:^|\.)(?:(?:end)?user(?:[._-]?(?:id|name|email|full_name))?|e-?mail)$")
_SHORTEST_INSIDE: Final = 5
"""A shorter ID, such as `7`, would be found by chance inside other values."""


@functools.lru_cache(maxsize=256)
def names_a_user(name: str) -> bool:
    """Say whether a label or an attribute of this name identifies a person, as `user` and `user.email` do."""
    return bool(_NAMES_A_USER.search(name))


def without_users(text: str, users: list[str], key: Callable[[], bytes]) -> str:
    """Replace each of these IDs in the text by its pseudonym. `key` is called only if one is there."""
    if text in users:
        return text and pseudonym(text, key())
    for user in users:
        if len(user) >= _SHORTEST_INSIDE and user in text:
            text = text.replace(user, pseudonym(user, key()))
    return text


def known_to_differ(one: str | None, other: str | None) -> bool:
    """Say whether two recorded IDs surely stand for two users or two conversations.

    They may be one ID if they are pseudonyms under two keys, if only one is a pseudonym, or if they hold a run's own
    placeholders, which earlier releases wrote in labels.
    """
    if not one or not other or one == other or "[redacted:" in one + other:
        return False
    return set(PSEUDONYM.findall(one)) == set(PSEUDONYM.findall(other))
