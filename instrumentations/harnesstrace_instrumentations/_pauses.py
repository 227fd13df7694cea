"""Whether a tool did anything before it paused, read from its code: on resume it starts again from the top."""

import dis
import linecache
import re
from types import CodeType

_STORES = ("STORE_SUBSCR", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "DELETE_SUBSCR")
_HARMLESS = re.compile(
    r"\s*(?:print\(|(?:self\.)?_?log(?:ger|ging)?\.|warnings\.|(?:await )?(?:asyncio|time)\.sleep|writer\()"
    r"|.*(?i:valid|check|assert)"
)
_BRANCHES = ("POP_JUMP", "FOR_ITER", "JUMP_IF")


def worked_before(error: BaseException, code: CodeType | None) -> bool | None:
    """True for a store or a call made for its effect, on the straight way to the pause. None if in doubt."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_code is not code:
        traceback = traceback.tb_next
    if traceback is None or code is None:
        return None
    steps = list(dis.get_instructions(code))
    earlier = [step for step in steps if step.offset < traceback.tb_lasti]
    statement = next((s.positions.lineno for s in steps if s.offset == traceback.tb_lasti and s.positions), None)
    found: bool | None = False
    called, skipped_until = False, 0
    for step in earlier:
        line = step.positions.lineno if step.positions else None
        if (
            line is None
            or line >= (statement or traceback.tb_lineno)
            or _HARMLESS.match(linecache.getline(code.co_filename, line))
        ):
            continue
        if step.opname.startswith(_BRANCHES):
            skipped_until = max(skipped_until, step.argval if step.argval <= traceback.tb_lasti else 0)
        own_cell = step.opname == "STORE_DEREF" and step.argval in code.co_cellvars
        if (
            (step.opname in _STORES and not own_cell) or (called and step.opname == "POP_TOP")
        ) and step.offset >= skipped_until:
            return True
        if step.opname.startswith("CALL"):
            called, found = True, None
        elif step.opname.startswith(("STORE", "POP")):
            called = False
    return found
