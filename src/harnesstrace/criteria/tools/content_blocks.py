"""Judges what became of a result's images, files, further texts and structured content."""

import re
from functools import lru_cache
from typing import Final

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.compare import align, text_around
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import harness_text, says_nothing
from harnesstrace.align.notices.wording import is_english, phrase, wording_of
from harnesstrace.criteria.requirements import readable_text, seen, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, unknown
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.runs.model.steps import Value
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import PartType

_BASE64: Final = re.compile(r"[\w+/=]{60}")
_IMAGE_DATA: Final = re.compile(r"(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR)[\w+/=]{60,}")
"""How PNG, JPEG, GIF and WebP begin in base64."""
_MOST_VALUES: Final = 50
_AS_TEXT: Final = "an image or file reached the model as base64 text"


def lost_block(call: ToolCall, result: Value) -> Finding | None:
    if not result.parts:
        text = call.shown and call.shown.text
        is_first_hand = not call.run.source  # A tracer may have written the block out itself.
        return failed(_AS_TEXT, call.origin, call.shown) if text and is_first_hand and _is_an_image(text) else None
    shown, wording = seen(call.shown, View.SHOWN), wording_of(call.run)
    blobs = [part for part in result.parts if part.type is PartType.BLOB]
    if len(blobs) > shown.blobs:
        own = text_around(text_shown(call), result.content)
        source = Citation(
            seen(call.origin, View.RAN).span_id, View.RAN, f"{result.content} + {len(blobs)} {blobs[0].name}"
        )
        if _BASE64.search(own):
            return failed(_AS_TEXT, source, shown)
        if not wording.tells(own, "blob_elsewhere", "failure"):
            if not is_english(own) and not says_nothing(call, phrase("blob_label").sub(" ", own)):
                return unknown(
                    "it is unclear whether the shown text stands for the image or file in the result", source, shown
                )
            return failed("an image or file in the result did not reach the model", source, shown)
    if structured := _dropped_structure(call, result):
        return failed("structured content that holds more than the text did not reach the model", structured, shown)
    found = seen(result_alignment(call), View.RAN)
    if found.whole or wording.tells(harness_text(call), "cut"):
        return None
    texts = [str(part.content) for part in result.parts if part.type is PartType.TEXT]
    arrived = [align(text, shown.content).whole for text in texts]
    if any(arrived) and any(
        contains(found.cut_text, text) for text, whole in zip(texts, arrived, strict=True) if not whole
    ):
        return failed("a block of the result did not reach the model", call.origin, shown)
    return None


@lru_cache(maxsize=2)
def _is_an_image(text: str) -> bool:
    """Return whether the text is mostly an image's data. One text may hold all results of a reply."""
    data = _IMAGE_DATA.search(text) if "image/" in text else None
    return data is not None and 2 * len(data[0]) > len(text)


def _dropped_structure(call: ToolCall, result: Value) -> Citation | None:
    """Cite structured content that was dropped, if the text beside it has under half of its values."""
    part = next((each for each in result.parts if each.type is PartType.STRUCTURED), None)
    if part is None or result.content == part.content:
        return None
    text, data = text_shown(call), readable_text(part.content, call.origin)
    values = [leaf for leaf in leaves(loads_or(data)) if not isinstance(leaf, bool)][:_MOST_VALUES]
    unsaid = [each for each in values if not contains(str(result.content), str(each))]
    if 2 * len(unsaid) <= len(values) or any(contains(text, str(each)) for each in unsaid):
        return None
    if align(part.content, result.content).whole or (
        not any(isinstance(each, str) for each in unsaid) and len(unsaid) < 3
    ):
        return None  # The text may be another rendering of a few figures.
    return Citation(seen(call.origin, View.RAN).span_id, View.RAN, part.content)
