"""Takes a user's ID out of labels and names that leave the machine without their text."""

import functools
import re
from collections.abc import Callable
from typing import Final

from harnesstrace.redaction.pseudonyms import pseudonym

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
