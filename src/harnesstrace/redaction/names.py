"""Tells from a name whether its value is a secret: in the environment, in data, in code or on a command line."""

import functools
import re
from enum import Enum, auto
from typing import Final

from harnesstrace.redaction.values import is_a_path, is_sample, looks_random

SHORTEST: Final = 8
"""A shorter value is not looked for apart from its name, since it would be found in ordinary text."""


class Holds(Enum):
    PASSWORD = auto()
    """Anything that a person might choose."""
    KEY = auto()
    """A credential that a machine made."""
    PERHAPS = auto()
    """A credential, if the value looks like one."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORDS: Final = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PASSWORDS: Final = ("password", "passwd", "passphrase", "passcode", "passwort", "requirepass", "storepass", "keypass")
_SHORT_PASSWORDS: Final = _set("psk rootpw bindpw dbpass masterauth")
_KEYS: Final = ("secret", "token", "apikey", "secretkey", "accesskey", "privatekey", "accountkey", "authkey")
_PERHAPS: Final = _set("key auth credential credentials creds pat signature sig pass")
_BEFORE_A_KEY: Final = _set("api secret access private account auth master signing encryption license subscription")
_HARMLESS_BEFORE: Final = _set(
    """public publishable page next prev previous continuation pagination sync cursor max min eos bos pad stop unk
    idempotency primary foreign sort partition row cache project issue s3 object routing lock dedup gpg config
    has is use require show thought"""
)
_HARMLESS_AFTER: Final = _set(
    """file path dir url uri sock id ids name names type mode header limit prefix user username email count length
    size usage endpoint field label policy expiry expires at ref env var host domain provider method algorithm arn
    version stdin details"""
)
_DESCRIBES: Final = _HARMLESS_AFTER | _set(
    """description title format pattern help hint message error region tenant account client project scope scopes
    audience issuer subject sub kid uid uuid created updated date time etag sha digest fingerprint checksum image
    namespace login owner port kind source target revision commit cert certificate crt public"""
)
_ONLY_QUALIFIES: Final = _set("base prod production dev test staging value old new confirm confirmation b data")


@functools.lru_cache(maxsize=1024)
def holds(name: str) -> Holds | None:
    words = [word.lower() for word in _WORDS.findall(name)]
    found = [(at, kind) for at in range(len(words)) if (kind := _kind(words, at))]
    if not found:
        return None
    at, kind = found[-1]
    after = {word for word in words[at + 1 :] if not word.isdigit()}
    before = "".join(words[max(0, at - 2) : at]) if at and words[at - 1].isdigit() else "".join(words[at - 1 : at])
    if before in _HARMLESS_BEFORE or "public" in words or after & _HARMLESS_AFTER:
        return None
    return kind if after <= _ONLY_QUALIFIES else Holds.PERHAPS


def holds_several(name: str) -> Holds | None:
    """Return what each of the values holds that a plural name such as `api_keys` is given."""
    kind = holds(name[:-1]) if name.endswith(("s", "S")) else None
    return None if kind is Holds.PERHAPS else kind  # Most keys are those of a mapping.


def describes_a_secret(name: str) -> bool:
    """Say whether a field inside a secret's record tells about it, as its `id` or `type` does."""
    words = [word.lower() for word in _WORDS.findall(name)]
    return bool(words) and (words[-1] in _DESCRIBES or "public" in words)


def _kind(words: list[str], at: int) -> Holds | None:
    word = words[at]
    if word.endswith(_PASSWORDS) or word in _SHORT_PASSWORDS or (word in ("pass", "pwd", "pw") and at > 0):
        return Holds.PASSWORD
    if word.endswith(_KEYS) or (word == "key" and at > 0 and words[at - 1] in _BEFORE_A_KEY):
        return Holds.KEY
    return Holds.PERHAPS if word in _PERHAPS else None


def is_secret(name: str, value: str) -> bool:
    """Tell whether an environment variable holds a secret."""
    kind = holds(name)
    if kind is None or len(value) < SHORTEST or is_sample(value) or is_a_path(value):
        return False
    return kind is not Holds.PERHAPS or looks_random(value, 12)
