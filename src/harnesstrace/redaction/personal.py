"""The ready-made `redact` sets: e-mail addresses, phone numbers and card numbers.

Each search starts at an `@` or a digit and reads a bounded way from there, so the time is linear in the text.
"""

from collections.abc import Callable, Iterator
from typing import Final

from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import Place

_LETTER: Final = r"(?:[A-Za-z0-9\u00c0-\u024f\u0370-\u052f]|\\{1,4}+u0[0-5][c-f0-4][0-9a-f](?<!u00[0-4].))"
_DOMAIN: Final = (
    rf"(?:@|%40|\\u0040)((?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}(?:[A-Za-z]{{2,24}}+|[\u0430-\u044f]{{2,8}}+))(?![\w-])"
)
_ESCAPE: Final = r"\\+(?:[nrt]|u[0-9a-f]{4}|x1b)(?:\[[\d;]*m)?|\x1b\[[\d;]*m|%[0-9A-F]{2}"
_BEFORE_THE_AT: Final = rf"({_LETTER}(?:{_LETTER}|[._+-]|%2B|'(?=\w)){{0,63}}+)|{_ESCAPE}"
_FILE_ENDINGS: Final = frozenset("png jpg jpeg gif svg webp js ts css json service socket patch diff".split())  # noqa: SIM905

_STARTS_A_NUMBER: Final = r"(?:(?<![\w.+/#=-])|(?<=\\[nrt])|(?<=[a-z]=)|(?<=[a-z]\.)|(?<=\\u[0-9a-f]{4}))"
_ENDS_A_NUMBER: Final = r"(?!\w|[.:/-]\d|-[A-Za-z0-9]{4})"
_GAP: Final = r"[ .\xa0\u2011\u2013-]"
_PHONE: Final = (
    rf"(?=[+(\d]){_STARTS_A_NUMBER}(?:"
    rf"(?P<international>\(?\+[1-9]\d{{0,14}}+\)?"
    rf"(?:{_GAP}?\(\d{{1,4}}\){_GAP}?\d{{1,9}}+)?(?:{_GAP}\d{{1,10}}+){{0,6}})"
    rf"|(?P<american>(?:1{_GAP})?(?:\([2-9]\d\d\) ?\d{{3}}{_GAP}|[2-9]\d\d(?P<gap>[.-])\d{{3}}(?P=gap))\d{{4}})"
    rf"|(?<!\b\d[0-9a-f] )(?<!\b[a-f]\d )(?P<national>(?:\(0[1-9]\d{{0,3}}\) ?|0[1-9]\d{{0,3}}(?:[ ./-]| / ))"
    rf"\d{{2,8}}+(?:[ .-]\d{{2,6}}+){{0,3}})"
    rf"|(?P<named>\(?\d{{1,15}}+\)?(?:{_GAP}\d{{1,10}}+){{0,5}})"
    rf"){_ENDS_A_NUMBER}"
)
_NAMES_A_PHONE: Final = (
    r"(?i)(?:(?<!smart)(?<!head)(?<!micro)phone|(?<![a-z])(?:tel|cell|fax|call(?: me| us)?(?: at| on)?)"
    r"|mobile?|telefono?|whatsapp|msisdn)"
    r"""(?:[ _-]?(?:number|no|nr|nummer))?(?: is)?[\s\\"'*:=.>|]{0,8}$"""
)
_DATE: Final = r"\d\d?[./-]\d\d?[./-]\d{2,4}\b(?![.-]\d)|\d{4}-\d\d-\d\d"
_CARD: Final = (
    # Without spaces, 19 digits are far more often an ID of 64 bits.
    rf"(?=[2-6]){_STARTS_A_NUMBER}"
    r"(?:\d{13,16}+"
    r"|\d{4}(?P<gap>[ \xa0-])(?:\d{6}(?P=gap)\d{4,5}|\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?P<more>(?P=gap)\d{3})?))"
    r"(?!\w|[.-]\d)"
)
_ISSUED: Final = (
    # The lengths and first digits that the networks use. One number in ten passes the Luhn check by chance.
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12,14}|35\d{14,17}|6\d{15}(?:\d{3})?"
)


def _addresses(text: str) -> Iterator[Place]:
    if "@" not in text and "%40" not in text and "u0040" not in text:
        return
    for domain in compiled(_DOMAIN).finditer(text):
        words = list(compiled(_BEFORE_THE_AT).finditer(text, max(0, domain.start() - 200), domain.start()))
        if not words or not words[-1][1] or words[-1].end() != domain.start():
            continue
        if words[-1][1] != "git" and domain[1].rpartition(".")[2] not in _FILE_ENDINGS:
            yield Place(words[-1].start(), domain.end(), "email")


def _phone_numbers(text: str) -> Iterator[Place]:
    for number in compiled(_PHONE).finditer(text):
        if len(number[0]) < 7 or compiled(_DATE).match(number[0]):
            continue
        digits = _digits(number[0])
        if number["international"]:
            is_phone = 8 <= len(digits) <= 17 and not compiled(r"\+\d+\.\d+").fullmatch(number[0])
        else:
            is_phone = bool(number["american"]) or (bool(number["national"]) and 10 <= len(digits) <= 12)
        if not is_phone and 7 <= len(digits) <= 15:
            is_phone = bool(compiled(_NAMES_A_PHONE).search(text, max(0, number.start() - 30), number.start()))
        if is_phone:
            yield Place(*number.span(), "phone", _quote_for(text, *number.span()), identity=digits)


def _card_numbers(text: str) -> Iterator[Place]:
    for number in compiled(_CARD).finditer(text):
        # Three more digits may be the card's security code.
        for end in (number.end(), number.start("more")) if number["more"] else (number.end(),):
            digits = _digits(text[number.start() : end])
            if compiled(_ISSUED).fullmatch(digits) and _passes_luhn(digits):
                yield Place(number.start(), end, "card", _quote_for(text, number.start(), end), identity=digits)
                break


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _quote_for(text: str, start: int, end: int) -> str:
    """Return the quote that keeps JSON valid where the number is a field's bare value, at any depth of escaping."""
    field = compiled(r'(\\{0,7}+"): ?$').search(text, max(0, start - 10), start)
    return field[1] if field and text[start:end].isdigit() else ""


SETS: Final[dict[str, Callable[[str], Iterator[Place]]]] = {
    "+email": _addresses,
    "+phone": _phone_numbers,
    "+card": _card_numbers,
}
"""By their names in `redact`. No regular expression begins with `+`, so no pattern is mistaken for one."""
