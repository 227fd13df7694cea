"""What the criteria about refused requests share."""

from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import size_of


def was_too_large(request: ModelCall) -> bool:
    if request.fault is None or request.http_status not in (400, 413, 422, 200, None):
        return False
    if phrase("passing_error").search(str(request.fault)):  # "Too many tokens, please wait."
        return False
    if request.http_status == 413 or wording_of(request.run).tells(str(request.fault), "overflow"):
        return True
    readable_text(request.fault.message, request)
    return False


def size_in_bytes(request: ModelCall) -> int:
    return request.request_bytes or sum(size_of(part.content) for each in request.history for part in each.parts)
