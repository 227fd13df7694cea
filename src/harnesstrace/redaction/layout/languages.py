"""The words for a password or a key in languages other than English, and a cheap test for them."""

import functools
import re
from collections.abc import Iterator
from typing import Final

from stringzilla import contains

from harnesstrace.redaction.names import Holds
from harnesstrace.redaction.searching import SearchedText, compiled

_PASSWORDS: Final = """kennwort wachtwoord contraseña contrasena clave senha parola parolă lösenord adgangskode
    salasana hasło haslo heslo jelszó şifre lozinka kata_sandi mật_khẩu пароль парола κωδικός 密码 密碼 口令
    パスワード 暗証番号 비밀번호 암호 รหัสผ่าน पासवर्ड סיסמה كلمة_المرور كلمة_السر رمز_عبور"""
_KEYS: Final = """schlüssel sleutel clé jeton chave chiave nyckel klucz anahtarı ключ токен секрет 密钥 秘钥 密鑰 金鑰
    令牌 キー トークン シークレット 秘密鍵 토큰 시크릿 api_키"""
WORDS: Final = {
    word.replace("_", " "): kind
    for words, kind in ((_PASSWORDS, Holds.PASSWORD), (_KEYS, Holds.KEY))
    for word in words.split()
}
"""Words that begin with "pass", such as "Passwort" and "mot de passe", are found with the English ones."""
AMBIGUOUS: Final = ("clave", "parola")
"""These also mean a key of any kind, and a word."""
_ASCII: Final = bytes(range(128))
_FIRST_WITHOUT_CASE: Final = "\u0590"
"""The scripts from here on attach particles to a word, or have no spaces, so a word has no edge to ask for."""
_ENDING: Final = r"(?:n[ıi]z|m|nya|ul|ni|et)?(?:[_-]\w{1,20}+)?(?![^\W\d])"


@functools.cache
def _non_ascii_words() -> list[tuple[str, str, str]]:
    """Return each word that is not ASCII, with its other letters and its longest ASCII piece."""
    return [
        (word, re.sub(r"[\x00-\x7f]", "", word), max(re.split(r"[^a-z]", word), key=len))
        for word in WORDS
        if not word.isascii()
    ]


def words_beyond_ascii(searched: SearchedText) -> list[str]:
    """Return the words with other letters that the text may hold, as they are or in JSON's escapes."""
    letters = ""
    if searched.ascii is not searched.text:
        letters = searched.text.encode(errors="replace").translate(None, _ASCII).decode()
    if contains(searched.ascii, "\\u"):
        codes = compiled(r"\\u([0-9a-fA-F]{4})").findall(searched.ascii)
        letters += bytes.fromhex("".join(codes)).decode("utf-16-be", "replace")
    if not (letters := letters.lower()) or not any(map(str.isalpha, letters)):
        return []
    return [word for word, others, piece in _non_ascii_words() if others in letters and piece in searched.lower]


def occurrences(words: list[str], text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start and the end of each use of these words, with its inflection, and the word."""
    lower = text.replace("İ", "i").lower()  # The one letter that is longer in lower case.
    for word in words:
        has_edges = word[-1] < _FIRST_WITHOUT_CASE
        for match in _pattern(re.escape(word) + (_ENDING if has_edges else "")).finditer(lower):
            start = match.start()
            ends_another_word = len(word) <= 5 and text[start - 1 : start + 1].isalpha() and text[start].islower()
            if not (has_edges and ends_another_word):  # Such as "enclave".
                yield start, match.end(), word


_pattern = functools.cache(re.compile)
