"""Finds the secrets whose name is not right before them, by trying each layout at each name in a text."""

from typing import Final

from harnesstrace.redaction.layout.columns import under_heading
from harnesstrace.redaction.layout.labels import by_label
from harnesstrace.redaction.layout.mentions import hints_in, mentions
from harnesstrace.redaction.layout.nearby import near, rest_of_list
from harnesstrace.redaction.layout.nested import in_kubernetes_secrets, in_record, opened_by
from harnesstrace.redaction.layout.plain_text import PlainText
from harnesstrace.redaction.searching import SearchedText
from harnesstrace.redaction.values import Place

_MOST_PASSES: Final = 8
"""How many times over the structures in a text may be read. Tables have several secret columns and mappings nest,
but a text that is made of nothing else must not take quadratic time."""


def by_layout(searched: SearchedText) -> list[Place]:
    if not (hints := hints_in(searched)):
        return []
    plain = PlainText(searched.text)
    places = list(in_kubernetes_secrets(plain.text)) if "secret" in hints else []
    budget = _MOST_PASSES * len(plain.text)
    for mention in mentions(plain.text, hints):
        if labelled := list(by_label(plain.text, mention)):
            places += [*labelled, *rest_of_list(plain.text, mention, labelled[0].end)]
        else:
            places += near(plain.text, mention)
        places += in_record(plain.text, mention)
        for read in (opened_by, under_heading) if budget > 0 else ():
            inside, end = read(plain.text, mention)
            places += inside
            budget -= end - mention.end
    return plain.in_original(places)
