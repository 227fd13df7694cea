"""What one view kept, lost, changed and added of another."""

from enum import Enum, StrEnum, auto
from typing import Final, TypeAlias

from msgspec import Struct


class Method(StrEnum):
    """How two views were aligned."""

    EXACT = "exact"
    STRUCTURAL = "structural"
    TEXTUAL = "textual"
    NOT_ALIGNABLE = "not alignable"
    UNSEEN = "unseen"
    """The dump does not hold the texts."""


class Fate(Enum):
    """What became of the source, in a word."""

    WHOLE = auto()
    CHANGED = auto()
    """A value stands in the place of another."""
    REPLACED = auto()
    """None of it arrived."""
    CUT = auto()
    """A stretch of a text, or some items of a list, did not arrive."""
    PROJECTED = auto()
    """Some fields, or the items that a ranking left out, did not arrive."""
    UNCLEAR = auto()
    """It differs in a way that may be only another rendering."""
    UNSEEN = auto()


Place: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead into a structure."""


class Loss(Struct, frozen=True):
    text: str
    place: Place = ()
    items: int = 0
    """The number of list items that were lost."""
    is_choice: bool = False
    """A record's field, or items that a ranking left out, were lost. A limit on size would not lose just these."""


class Change(Struct, frozen=True):
    before: str
    after: str
    certain: bool
    """False if it may be the same value in another form."""
    place: Place = ()


class Alignment(Struct, frozen=True):
    method: Method
    kept: int = 0
    """How many characters of the source arrived. It is not counted where the two are equal."""
    lost: tuple[Loss, ...] = ()
    changed: tuple[Change, ...] = ()
    added: tuple[str, ...] = ()
    """The target's own text: a wrapper, a notice, or what stands in the place of a loss."""
    head: bool = True
    """The source's start arrived."""
    tail: bool = True
    total_items: int = 0
    """The total length of the lists that lost items."""

    @property
    def fate(self) -> Fate:
        if self.method is Method.UNSEEN:
            return Fate.UNSEEN
        if self.changed and any(change.certain for change in self.changed):
            return Fate.CHANGED
        if self.lost and not self.kept:
            return Fate.REPLACED
        if self.lost:
            return Fate.PROJECTED if all(loss.is_choice for loss in self.lost) else Fate.CUT
        return Fate.UNCLEAR if self.changed or self.method is Method.NOT_ALIGNABLE else Fate.WHOLE

    @property
    def whole(self) -> bool:
        return self is EQUAL or self.fate is Fate.WHOLE

    @property
    def arrived(self) -> bool:
        """Whether at least a part of the source is in the target."""
        return self.kept > 0 or self.whole

    @property
    def keys(self) -> set[str]:
        """The top-level keys under which something was lost or changed. "" stands for a place that is not known."""
        places = (*(loss.place for loss in self.lost), *(change.place for change in self.changed))
        return {str(place[0]) if place else "" for place in places}

    @property
    def cut_text(self) -> str:
        return "".join(loss.text for loss in self.lost if not loss.is_choice)

    @property
    def own_text(self) -> str:
        """All of the target that is not from the source."""
        return "\n".join((*self.added, *(change.after for change in self.changed)))


EQUAL: Final = Alignment(Method.EXACT)
UNSEEN: Final = Alignment(Method.UNSEEN)


def not_alignable(target: str) -> Alignment:
    return Alignment(Method.NOT_ALIGNABLE, added=(target,))


def replaced(source: str, target: str) -> Alignment:
    return Alignment(Method.TEXTUAL, lost=(Loss(source),), added=(target,), head=False, tail=False)
