"""Packs a span's usual attributes into one, since OTLP spends about 50 bytes on the name and the type of each.

`semconv.PACKED` holds a JSON array in which each value follows the number of its name. A line needs no other to be
unpacked. Recorded text, labels, rare attributes and a finished span's kind stay plain, for other programs.
"""

from typing import Any, Final

import msgspec

from harnesstrace import semconv

_NAMES: Final = (
    # A name's position is its number in stored journals. To add or move one is a new format.
    semconv.RUN_ID,
    semconv.KIND,
    semconv.COMPONENT,
    semconv.SEQUENCE,
    semconv.OPERATION,
    semconv.STATUS,
    semconv.NAME,
    semconv.CODE_FILE,
    semconv.CODE_LINE,
    semconv.CODE_FUNCTION,
    semconv.CODE_CALLER,
    semconv.VERSION,
    semconv.RECORDING_SINCE,
    semconv.AGENT_NAME,
    semconv.FRAMEWORK,
    semconv.FRAMEWORK_VERSION,
    semconv.REGISTERED_TOOLS,
    semconv.WATCHED_TOOLS,
    semconv.RETURNED_TYPE,
    semconv.PROVIDER,
    semconv.API,
    semconv.SERVER_ADDRESS,
    semconv.SERVER_PORT,
    semconv.REQUEST_MODEL,
    semconv.REQUEST_BYTES,
    semconv.ATTEMPT,
    semconv.INPUT_COUNT,
    semconv.INPUT_EXTENDS,
    semconv.INPUT_KEPT,
    semconv.HTTP_STATUS,
    semconv.ENDING,
    semconv.RESPONSE_ID,
    semconv.RESPONSE_MODEL,
    semconv.FINISH_REASONS,
    semconv.INPUT_TOKENS,
    semconv.OUTPUT_TOKENS,
    semconv.TOOL_NAME,
    semconv.TOOL_CALL_ID,
    semconv.RESULT_TYPE,
    semconv.CODE_STACK,
    semconv.CODE_RELAYS,
    semconv.HTTP_CLIENT,
)
_NUMBERS_AT_START: Final = {name: number for number, name in enumerate(_NAMES)}
_NUMBERS_AT_END: Final = {name: number for name, number in _NUMBERS_AT_START.items() if name != semconv.KIND}
_BY_NUMBER: Final[dict[Any, str]] = dict(enumerate(_NAMES))
_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode = msgspec.json.Decoder(list[str | int | float | bool | list[str | int | float | bool | None] | None]).decode


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes with the usual ones packed. The run's id comes first, where `forget` looks for it."""
    numbers = _NUMBERS_AT_START if semconv.UNFINISHED in attributes else _NUMBERS_AT_END
    numbered, others = [0, attributes[semconv.RUN_ID]], {}
    for name, value in attributes.items():
        if name not in numbers:
            others[name] = value
        elif name != semconv.RUN_ID:
            numbered += numbers[name], value
    return {semconv.PACKED: _encode(numbered).decode(), **others}


def unpack(attributes: dict[str, Any]) -> dict[str, Any]:
    """Undo `pack` in place, if the attributes are packed, and return them. Raise `ValueError` if they are damaged."""
    if semconv.PACKED in attributes:
        try:
            numbered = _decode(attributes.pop(semconv.PACKED))
            attributes.update(zip(map(_BY_NUMBER.__getitem__, numbered[::2]), numbered[1::2], strict=True))
        except (msgspec.DecodeError, ValueError, TypeError, KeyError):
            raise ValueError(f"{semconv.PACKED} is damaged") from None
    return attributes
