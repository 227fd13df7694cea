"""Replaces secrets by placeholders that name their kind and are stable under one key."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b
from typing import Final

PLACEHOLDER: Final = re.compile(r"\[redacted:([\w-]+):[0-9a-f]{8}\]")
PLAIN_WORD: Final = "env-word"
"""The kind of a variable's value that could as well be an ordinary word."""
ASSIGNED: Final = "assigned"
"""The kind of a value that is only known by the name that it was given."""
OWN_KEY: Final = "recorder-key"
"""The kind of a run's own key, which a child process is given and might print."""

_FORMATS: Final = (
    # The kind, a literal that is cheap to look for, and the pattern. A group, if any, is the secret.
    (
        "private-key",
        "PRIVATE KEY",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\s,\"'\\]|\\+[nr])*"
        r"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}(?:\s|\\+[nr])+)*"
        r"[A-Za-z0-9+/=]{16,}+(?:(?:[\s,\"']|\\+[nr]?)++[A-Za-z0-9+/=]{16,}+)*+"
        r"(?:[\s\w+/=,\"'\\]{0,80}-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?",
    ),
    ("anthropic-key", "sk-ant-", r"sk-ant-[\w-]{16,}"),
    ("openai-key", "sk-", r"sk-(?=[a-z_-]{0,200}[A-Z0-9])[\w-]{20,}"),
    ("stripe-key", "k_", r"[sr]k_(?:live|test)_\w{16,}"),
    ("github-token", "_", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("github-token", "github_pat_", r"github_pat_\w{30,}"),
    ("gitlab-token", "glpat-", r"glpat-[\w-]{20,}"),
    ("aws-key", "AKIA", r"AKIA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws-key", "ASIA", r"ASIA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("google-key", "AIza", r"AIza[\w-]{35}"),
    ("google-token", "ya29.", r"ya29\.[\w-]{20,}"),
    ("slack-token", "xox", r"xox[abeprs]-[A-Za-z0-9-]{10,}"),
    ("slack-webhook", "hooks.slack.com/", r"hooks\.slack\.com/services/([\w/]{20,})"),
    ("huggingface-token", "hf_", r"hf_[A-Za-z0-9]{30,}"),
    ("npm-token", "npm_", r"npm_[A-Za-z0-9]{36}"),
    ("pypi-token", "pypi-", r"pypi-AgE[\w-]{40,}"),
    ("groq-key", "gsk_", r"gsk_[A-Za-z0-9]{40,}"),
    ("xai-key", "xai-", r"xai-[A-Za-z0-9]{40,}"),
    ("langsmith-key", "lsv2_", r"lsv2_\w{30,}"),
    ("sendgrid-key", "SG.", r"SG\.[\w-]{20,}\.[\w-]{20,}"),
    (OWN_KEY, "htk_", r"htk_[0-9a-f]{32}"),
    ("jwt", "eyJ", r"eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"),
    ("url-password", "@", r"://[^\s/:@\"'\\]{0,200}:(?![$<{*\[%])([^\s/\"'\\]{1,300})@(?=[\w\[])"),
    ("bearer-token", "earer ", r"earer +((?=[A-Za-z._~+/-]{0,200}\d)[\w.~+/-]{16,}=*)"),
    ("basic-auth", "Basic ", r"uthorization[\\\"': =]{1,8}Basic ([A-Za-z0-9+/]{8,}=*)"),
)
_BY_PLACE: Final = ("private-key", "url-password", "basic-auth")
"""All other formats hold a long word, and most text has none."""
_WORD_BYTES: Final = bytes(
    ord("w") if re.fullmatch(r"[\w.~+/-]", chr(byte), re.ASCII) else ord(" ") for byte in range(256)
)
_LONG_WORD: Final = b"w" * 15
_NAMES: Final = {
    # Each pattern starts with a literal, which makes the search forty times faster.
    "key": r"key(?:(?<=[?&]key)|(?<=apikey)|(?<=api[_-]key)|(?<=(?:access|secret)[_-]key)|(?<=(?:private"
    r"|account)[_-]key)"
    r"|(?<=(?:access|secret)key)|(?<=(?:private|account)key))",
    "token": r"token(?:(?<=[?&]token)|(?<=(?:api|bot)[_-]token)|(?<=auth[_-]token)|(?<=access[_-]token)"
    r"|(?<=(?:refresh|session)[_-]token)"
    r"|(?<=authtoken)|(?<=apitoken)|(?<=accesstoken)|(?<=(?:refresh|session)token))",
    "secret": "secret",
    "passw": "passw(?:or)?d",
    "signature": r"signature(?<=[?&-]signature)",
}
_ASSIGNMENT: Final = (
    r"\\*+[\"']?[ \t]{0,4}[:=][ \t]{0,4}\\*+[\"']?((?=[a-z_.+/!@#%^*~-]{0,200}\d)[\w.+/!@#%^*~-]{8,}+=*)(?![(\[])"
)
_SECRET_NAME: Final = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|CREDENTIALS?|PASS|PASSPHRASE|PAT|AUTH)(?:_|$)|PASSW(?:OR)?D", re.I
)
_HARMLESS_NAME: Final = re.compile(
    r"PUBLIC|^GPG_KEY$|^GIT_CONFIG_KEY|_(?:FILE|PATH|DIR|URL|URI|SOCK|ID|NAME|TYPE|MODE|HEADER|LIMIT|PREFIX)$", re.I
)
_AFTER_ESCAPE: Final = re.compile(r"(?:\\[nrtbf]|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|%[0-9A-F]{2}|\[[0-9;]*m)$")
_LAYOUT: Final = re.compile(r"\\+[nr]?|[\s,\"']")
_SHORTEST: Final = 8


class _Rule:
    def __init__(self, kind: str, hint: str, pattern: str) -> None:
        self.kind, self.hint, self._source = kind, hint, pattern

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)


class Redactor:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._formats = [_Rule(*row) for row in _FORMATS]
        self._by_place = [rule for rule in self._formats if rule.kind in _BY_PLACE]
        self._assignments = [_Rule(ASSIGNED, name, pattern + _ASSIGNMENT) for name, pattern in _NAMES.items()]
        self._own = [re.compile(pattern) for pattern in patterns]
        self._environment: dict[object, object] = {}
        self._values: dict[str, str] = {}

    def __call__(self, text: str, key: bytes, found: set[str] | None = None) -> str:
        """The text with each secret replaced. `found` gains the placeholders."""
        places = self._places(text) if len(text) >= _SHORTEST or self._own else None
        if not places:
            return text
        pieces, done = [], 0
        for start, end, kind in _merged(places):
            # The same secret must get the same name inside a JSON string.
            secret = _LAYOUT.sub("", text[start:end]).encode(errors="replace")
            placeholder = f"[redacted:{kind}:{blake2b(secret, key=key, digest_size=4).hexdigest()}]"
            pieces += [text[done:start], placeholder]
            done = end
            if found is not None:
                found.add(placeholder)
        return "".join([*pieces, text[done:]])

    def _places(self, text: str) -> list[tuple[int, int, str]]:
        places = []
        for value, kind in self._secret_values().items():
            if value in text:
                places += [(*match.span(), kind) for match in re.finditer(re.escape(value), text)]
        ascii_only = text.encode("ascii", "replace")
        for rule in self._formats if _LONG_WORD in ascii_only.translate(_WORD_BYTES) else self._by_place:
            if rule.hint in text:
                matches = rule.pattern.finditer(text)
                places += [(*m.span(m.lastindex or 0), rule.kind) for m in matches if _stands_alone(m)]
        for pattern in self._own:
            places += [(*match.span(), "custom") for match in pattern.finditer(text) if match.group()]
        if "=" in text or ":" in text:
            lower = ascii_only.lower().decode()
            rules = [rule for rule in self._assignments if rule.hint in lower]
            places += [(*match.span(1), ASSIGNED) for rule in rules for match in rule.pattern.finditer(lower)]
        if places and "[redacted:" in text:
            inside = {at for match in PLACEHOLDER.finditer(text) for at in range(*match.span())}
            places = [place for place in places if place[0] not in inside]
        return places

    def _secret_values(self) -> dict[str, str]:
        """Read anew when the environment has changed, as `load_dotenv()` changes it after `instrument()`."""
        current = os.environ._data  # type: ignore[attr-defined]  # Comparing this is 50 times cheaper.
        if current != self._environment:
            self._environment = dict(current)
            values = dict(self._values)
            for name, value in os.environ.copy().items():
                if is_secret(name, value := value.strip()):
                    kind = PLAIN_WORD if re.fullmatch(r"[a-z_ -]+|[A-Z_]+", value) else "env"
                    escaped = value.encode("unicode_escape").decode().replace('"', '\\"')
                    values |= {value: kind, escaped: kind}
            self._values = values
        return self._values


def is_secret(name: str, value: str) -> bool:
    if len(value) < _SHORTEST or not _SECRET_NAME.search(name) or _HARMLESS_NAME.search(name):
        return False
    return not (value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value)))


def _stands_alone(match: re.Match[str]) -> bool:
    """Not the middle of a word or of base64, though it may follow an escape such as a JSON newline."""
    before = match.string[max(0, match.start() - 12) : match.start()]
    inside_word = before[-1:].isalnum() and before[-1].isascii() and match.group()[0] != "-"
    return bool(match.lastindex or not inside_word or _AFTER_ESCAPE.search(before))


def _merged(places: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Overlapping places as one, under the kind that was found first."""
    merged: list[tuple[int, int, str]] = []
    for start, end, kind in sorted(places, key=lambda place: place[0]):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, kind))
    return merged
