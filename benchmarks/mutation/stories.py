"""The healthy stories: what the users say, what the model replies, and the tools. Each text has a marker of its own."""

import re
from dataclasses import dataclass

MARKER = re.compile(r"[a-z]{3,}-\d{3}(?!\d)")

PROMPT = "You work at the desk of a town library. Its branch code is oak-101."
HELPER_PROMPT = "You work in the library's archive. Its room code is elm-102."
DENIAL = "The librarian said no, under rule fir-103."
DISPATCH, HANDOFF = "<dispatch>", "<handoff>"
"""Stand for the calls that each framework names in its own way."""

SHELVES = {"atlas-301": "north-401", "novel-302": "south-402", "diary-304": "east-404", "primer-305": "west-405"}
RECEIPTS = {"novel-302": "slip-411", "memoir-306": "slip-412", "sonnet-307": "slip-413"}
ran = []
"""Each execution of a tool, with its arguments."""


def locate(book: str) -> str:
    """Find the shelf of a book, in catalogue ash-111.

    Args:
        book: the book's code
    """
    ran.append(f"locate({book!r})")
    if book not in SHELVES:
        raise LookupError("the catalogue has no such book, see report moth-403")
    return f"The book stands on shelf {SHELVES[book]}, and may be borrowed."


def renew(book: str, days: int, reason: str = "not given") -> dict:
    """Extend a loan, in ledger yew-112.

    Args:
        book: the book's code
        days: for how long
        reason: why
    """
    ran.append(f"renew({book!r}, {days!r}, {reason!r})")
    return {"receipt": RECEIPTS.get(book), "days": days, "overdue": False}


def unbox(box: str) -> str:
    """Open a box of the archive, by index bay-113.

    Args:
        box: the box's code
    """
    ran.append(f"unbox({box!r})")
    return "The box holds the harbour chart, sheet folio-421."


@dataclass(frozen=True)
class Step:
    """One reply of the model. Without calls, its text is an answer."""

    text: str = ""
    calls: tuple[tuple[str, dict], ...] = ()


@dataclass(frozen=True)
class Turn:
    question: str
    steps: tuple[Step, ...]
    user: str = "ann"
    child_steps: tuple[Step, ...] = ()


def calling(tool, text="", **arguments):
    return Step(text, ((tool, arguments),))


def is_approved(arguments):
    """Decide on a call to `renew` as the librarian does, from its arguments in any form."""
    return "sonnet-307" not in str(arguments)


def summary(number):
    return f"The reader asked about some books, and each was looked up. This is note digest-{900 + number}."


_FIRST = Turn(
    "Where do you keep the atlas? My card is wren-201.",
    (calling("locate", book="atlas-301"), Step("The atlas is upstairs. Your reference is plum-501.")),
)
_SECOND = Turn(
    "And where is the diary that I reserved as lark-202?",
    (calling("locate", book="diary-304"), Step("The diary is by the window. Your reference is pear-502.")),
)

STORIES = {
    "tools": (
        Turn(
            "Find my three books, and renew the novel. My card is wren-201.",
            (
                Step(
                    "I will start with two of them, as search fern-601.",
                    (("locate", {"book": "atlas-301"}), ("locate", {"book": "novel-302"})),
                ),
                calling("locate", book="ballad-303"),
                calling("renew", book="novel-302", days=14, reason="away on trip kite-311"),
                Step("Two are here, one is not, and the novel is renewed. Your reference is plum-501."),
            ),
        ),
        _SECOND,
    ),
    "approvals": (
        Turn(
            "Please renew the memoir. My card is wren-201.",
            (
                Step(calls=(("locate", {"book": "atlas-301"}), ("renew", {"book": "memoir-306", "days": 7}))),
                Step("The memoir is renewed. Your reference is plum-501."),
            ),
        ),
        Turn(
            "Now renew the sonnets that I borrowed as lark-202.",
            (
                calling("renew", book="sonnet-307", days=90),
                Step("The librarian did not allow that. Your reference is pear-502."),
            ),
        ),
    ),
    "handoffs": (
        Turn(
            "I need the atlas, and an old chart from the archive. My card is wren-201.",
            (
                calling("locate", book="atlas-301"),
                calling(HANDOFF),
                calling("unbox", box="crate-321"),
                Step("The atlas is upstairs, and I have the chart here. Your reference is plum-501."),
            ),
        ),
        Turn("May I copy it, under permit lark-202?", (Step("Yes, you may. Your reference is pear-502."),)),
    ),
    "children": (
        Turn(
            "Ask the archive for the harbour chart. My card is wren-201.",
            (
                calling(DISPATCH, task="Fetch the harbour chart, for order reed-331."),
                Step("The archive has the chart ready for you. Your reference is plum-501."),
            ),
            child_steps=(calling("unbox", box="crate-321"), Step("I found the chart, and put it in tray sage-511.")),
        ),
        _SECOND,
    ),
    "compaction": (
        _FIRST,
        _SECOND,
        Turn(
            "Is the primer in, which I asked for as swan-203?",
            (calling("locate", book="primer-305"), Step("The primer is in the hall. Your reference is lime-503.")),
        ),
        Turn("Thank you. Please close my visit, dove-204.", (Step("It is closed. Your reference is date-504."),)),
    ),
    "users": (
        _FIRST,
        Turn(
            "Do you have the primer? My card is swan-203.",
            (calling("locate", book="primer-305"), Step("The primer is in the hall. Your reference is lime-503.")),
            user="bob",
        ),
        _SECOND,
        Turn("Please hold it for me, as dove-204.", (Step("It is held. Your reference is date-504."),), user="bob"),
    ),
}
