"""A request's limit on tokens and its sampling parameters, under the conventions' names."""

from operator import attrgetter
from typing import Any, Final

from msgspec import Struct

from harnesstrace import semconv

_SPELLINGS: Final = {
    semconv.MAX_TOKENS: ("maxtokens", "maxcompletiontokens", "maxoutputtokens", "numpredict"),
    semconv.TEMPERATURE: ("temperature",),
    semconv.TOP_P: ("topp", "p"),
    semconv.TOP_K: ("topk", "k"),
    semconv.SEED: ("seed",),
    semconv.FREQUENCY_PENALTY: ("frequencypenalty",),
    semconv.PRESENCE_PENALTY: ("presencepenalty",),
}
_NAMES: Final = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_COUNTS: Final = (semconv.MAX_TOKENS, semconv.SEED)
_LARGEST: Final = 2**63


class Sampled(Struct, gc=False, kw_only=True):
    """A request's body that has the sampling parameters at its top level."""

    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    temperature: Any = None
    top_p: Any = None
    top_k: Any = None
    p: Any = None
    k: Any = None
    seed: Any = None
    frequency_penalty: Any = None
    presence_penalty: Any = None

    def sampling(self) -> dict[str, float]:
        values = _ALL_OF(self)
        if values.count(None) == len(values):
            return {}
        return sampling_in({key: value for key, value in zip(_FIELDS, values, strict=True) if value is not None})


_FIELDS: Final = Sampled.__struct_fields__
_ALL_OF: Final = attrgetter(*_FIELDS)


def sampling_in(table: Any) -> dict[str, float]:
    found: dict[str, float] = {}
    for key, value in table.items() if isinstance(table, dict) else ():
        name = _NAMES.get(key.replace("_", "").lower())
        if name and type(value) in (int, float) and abs(value) < _LARGEST:
            found[name] = int(value) if name in _COUNTS else float(value)
    return found
