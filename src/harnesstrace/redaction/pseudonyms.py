"""Gives a user or a conversation one pseudonym in all runs and processes that share a key.

A pseudonym is a keyed hash, so it cannot be tested against a guess without the key. The keys are kept in the journal's
folder, in a file that must outlive the runs: without it, a user's runs can no longer be found from the clear ID.
"""

import contextlib
import functools
import os
import re
from hashlib import blake2b
from pathlib import Path
from typing import Final

from harnesstrace.wire.jsontext import encodable

KEY_VARIABLE: Final = "HARNESSTRACE_PSEUDONYM_KEY"
KEY_FILE: Final = ".pseudonym-keys"
PSEUDONYM: Final = re.compile(r"pseudonym-(?P<key_id>[0-9a-f]{6})-[0-9a-f]{16}")
LONGEST_LABEL: Final = 1000
"""The recorder keeps this many characters of a label."""
_KEY_LINE: Final = re.compile(rb"^v1 ([0-9a-f]{64})$", re.MULTILINE)


def pseudonym(value: str, key: bytes) -> str:
    """Return the pseudonym of a label's value. A value that is a pseudonym already is returned as it is."""
    if PSEUDONYM.fullmatch(value):
        return value
    key_id = blake2b(key=key, person=b"key id", digest_size=3).hexdigest()
    digest = blake2b(encodable(value)[:LONGEST_LABEL].encode(), key=key, digest_size=8).hexdigest()
    return f"pseudonym-{key_id}-{digest}"


def stored_forms(label_value: str, journal_dir: str) -> set[str]:
    """Return every form in which a `user`, `conversation` or `session` label can stand in a journal.

    Writes nothing. Raises `OSError` if the journal has a key file that cannot be read. A label that an earlier release
    redacted has no form that can be computed, since its key was never stored.
    """
    keys = _stored_keys(journal_dir)
    if given := _given_key():
        keys.append(given)
    return {encodable(label_value)[:LONGEST_LABEL], *(pseudonym(label_value, key) for key in keys)}


def pseudonym_key(journal_dir: str, *, for_journal: bool = False) -> bytes:
    """Return the key that the environment gives, or else the journal's own, which is made at its first use.

    With `for_journal`, a key from the environment is stored too, so that `stored_forms` works without the variable.
    Where the folder cannot be used, the key lasts as long as the process.
    """
    given = _given_key()
    if given and not for_journal:
        return given
    with contextlib.suppress(OSError):
        keys = _stored_keys(journal_dir)
        if not keys or (given and given not in keys):
            _store_key(journal_dir, given or _random_key(journal_dir))
            keys = _stored_keys(journal_dir)  # Of several processes that start together, the first to write wins.
        if keys and not given:
            return keys[0]
    return given or _random_key(journal_dir)


def _given_key() -> bytes | None:
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    return blake2b(os.fsencode(secret), digest_size=32).digest() if secret else None


@functools.cache
def _random_key(_journal_dir: str) -> bytes:
    return os.urandom(32)


def _stored_keys(journal_dir: str) -> list[bytes]:
    try:
        with open(os.path.join(journal_dir, KEY_FILE), "rb") as file:
            return [bytes.fromhex(key.decode()) for key in _KEY_LINE.findall(file.read())]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _store_key(journal_dir: str, key: bytes) -> None:
    folder = Path(journal_dir)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if all(entry.name == ".watch" for entry in folder.iterdir()):
        (folder / ".gitignore").write_text("*\n")  # The journal does this only in a folder that it finds empty.
    with open(folder / KEY_FILE, "ab", opener=functools.partial(os.open, mode=0o600)) as file:
        file.write(b"\nv1 %b\n" % key.hex().encode())  # The first newline ends a line that a full disk cut short.
