"""The ways in which harnesses say things to a model. Wide on purpose: a miss here would be a false alarm."""

import re
from typing import Final, NamedTuple

from harnesstrace.runs.texts import plain, words


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


CUT: Final = _any(
    r"truncat|omit|elid|clipp|\bcut\b|\bsnip|trimm|shorten|abridg|abbreviat|too (?:large|long|big)|exceed|preview"
    r"|partial|excerpt|\bmore\b|remain|not shown|showing|\b(?:first|last) \d|cleared|removed|dropped|skipped|hidden"
    r"|continu|offload|evict|capped|\blimit|summar|incomplete|\.\.\.|…|✂|\bpage \d|\d+ of \d+"
)
POINTER: Final = _any(
    r"(?:^|[\s\"'`(:=])(?:~|\.{0,2}|[A-Z]:)[/\\][\w.-]+|\b[\w-]+\.(?:txt|log|json|jsonl|md|out|csv)\b|\w://"
    r"|\b(?:saved|stored|written|wrote|persisted|available) (?:\w+ ){0,3}(?:to|in|at|as|under)\b|offset|cursor"
    r"|next.?page"
    r"|\b(?:handle|artifact|reference|ref|id)\b\W{1,3}\w|\b(?:call|use|run|read|request|fetch|retrieve)\b.{0,80}"
    r"\b(?:rest|full|more|remain\w*|whole|complete|next|continue|specific)\b"
    r"|\bfor (?:more|the (?:rest|next|full))\b|\b(?:page|start\w*|skip) ?= ?\d"
)
MASK: Final = _any(r"redact|masked|scrubbed|\*{3,}|█|\[(?:email|phone|pii|secret|hidden)")
REMOVAL: Final = _any(
    r"truncat|omit|elid|trimm|cleared|removed|dropped|pruned|compact|summar|condens|offload|evict|recap"
    r"|not shown|no longer|(?:earlier|previous|prior|older) (?:messages?|conversation|context|turns?|history"
    r"|steps?|work)"
    r"|conversation so far|continued from|\[\.\.\.\]|…"
)
FAILURE: Final = _any(
    r"error|exception|fail|traceback|unable|cannot|can't|could ?n[o']t|invalid|denied|refus|reject|not (?:found|allowed"
    r"|permitted|available|supported|valid|approved|executed|run|exist)|no such|unknown|unsupported|timed? ?out|abort"
    r"|crash|fatal|problem|went wrong|unsuccessful|unavailable|forbidden|unauthori[sz]ed|malformed|missing|interrupted"
    r"|cancel|blocked|killed|raised|(?:success|ok)\W{1,4}false"
    r"|exit\w*(?: with)?[ _]?(?:code|status)?\W{0,3}-?[1-9]|❌|✗"
)
REFUSAL: Final = _any(
    r"polic|denied|\bdeny|not (?:allowed|permitted|approved|authori[sz]ed)|reject|refus|declin|block|forbid"
    r"|prohibit|guardrail"
    r"|approv|permission|restrict|disallow|protected|\bhook\b|n't (?:want|allowed)|sandbox|not? (?:\w+ )?access"
    r"|disabled"
)
TIMEOUT: Final = _any(r"time[ds]?[ _-]?out|deadline|time limit|too long|did not (?:finish|complete|exit)|exceeded \d")
STOPPED: Final = _any(r"kill|terminat|stopp|abort|cancel|interrupt|\bSIG[A-Z]{3,}|ended|no longer")
RUNNING: Final = _any(
    r"running|background|\bstart|launch|spawn|\bpid\b|\bjob\b|session.?id|in.progress|pending|queued|submitted"
    r"|detach|async"
    r"|dispatch|scheduled|not (?:yet|finished|complete|done)|notif|accepted"
)
DONE: Final = _any(
    r"\b(?:completed?|finished|done|succe(?:ss|eded|ssful|ssfully)|exit(?:ed)?(?: with)?[ _]?(?:code"
    r"|status)?\W{0,3}0)\b"
)
UNFINISHED: Final = _any(
    r"incomplete|unfinished|partial|truncat|cut (?:off|short)|\blimit|max(?:imum)?[ _](?:number|steps?|turns?"
    r"|iter|tokens?|calls?)"
    r"|ran out|budget|stopped|gave up|forced|did ?n[o']t (?:finish|complete)|not (?:finished|complete)"
    r"|\blength\b|exceed"
)
REPEAT: Final = _any(r"repeat|duplicate|again|already|replay|re-?deliver|re-?sent|same as|previously")
SEEN_BEFORE: Final = _any(r"unchanged|not changed|identical|same (?:as|result)|see (?:\w+ )?(?:above|earlier|previous)")
REGRET: Final = _any(r"\b(?:sorry|unfortunately|oops)\b")
REPAIR: Final = _any(
    r"repair|fixed|correct|coerc|ignor|dropp|unknown|unexpected|unrecogni|replac|adjust|clamp|modif|chang|rewr"
    r"|duplicate|instead"
)

_FILLER: Final = frozenset(
    """a an the is was has have had be been it its this that there to of in on at for with while
    when during and or not no please try again later retry sorry error errors exception occurred
    occured happened encountered failed failure fail fails something went wrong tool tools function
    call calls calling run running ran execute executing execution executed internal unexpected
    unknown problem issue unable could couldn t complete completed process processing request invoke
    invoking result results output response content text type status message value data observation
    return returned true false none null nil is_error iserror ok success successful command agent
    subagent task operation your you fix mistakes id name stdout stderr exit code""".split()  # noqa: SIM905
)
_AMOUNT: Final = _any(r"(?<![\w.])(\d[\d,_]{0,15}(?:\.\d{1,3})?)\s?([km]i?b?\b)?")
_UNIT: Final = _any(r"\b(char|byte|line|token|row|item|result|entr|word|match|file|record)")
_LOSS_BEFORE: Final = _any(
    r"(?:truncat|omitt|elid|clipp|dropp|remov|skipp|trimm|snipp)(?:ed|ing)\W{0,3}(?:about |approx\w*\.? |~)?$"
    r"|\bcut\W{1,3}$"
)
_LOSS_AFTER: Final = _any(
    r"\s*(?:of [\d,]+ )?(?:(?:more|additional|further|remaining)\b|\w* ?(?:were |was |have been |are )?"
    r"(?:truncated|omitted|elided|clipped|dropped|removed|skipped|trimmed|snipped|cut|hidden|not shown"
    r"|remaining|more)\b(?! (?:to|at|after|from)\b))"
)
_NOT_A_LOSS: Final = _any(r"(?:\bof|\bto|\bat|first|last|total|limit|showing|original\w*(?: \w+)*|/)\W{0,3}$")


def informative_words(text: str, *known: str) -> list[str]:
    """The words that are neither a wrapper's, nor an apology's, nor among the known texts."""
    ignored = _FILLER.union(word.lower() for piece in known for word in words(piece))
    return [word for word in words(text) if word.lower() not in ignored]


class Amount(NamedTuple):
    number: float
    unit: str
    """`char`, `byte`, `line`, or something that cannot be counted from the text."""


def stated_losses(notice: str) -> list[Amount]:
    """Each amount that a notice says was lost, as against a total, a limit or what is shown."""
    text, found = plain(notice), []
    for match in _AMOUNT.finditer(text):
        before, after = text[max(0, match.start() - 30) : match.start()], text[match.end() : match.end() + 60]
        if not _NOT_A_LOSS.search(before) and (_LOSS_BEFORE.search(before) or _LOSS_AFTER.match(after)):
            scale = (match[2] or "").lower()
            unit = _UNIT.search(after[:32])
            count = float(re.sub("[,_]", "", match[1])) * {"k": 1e3, "m": 1e6}.get(scale[:1], 1)
            found.append(Amount(count, "byte" if scale.endswith("b") else unit[1].lower() if unit else ""))
    return found


_BRACKETED: Final = re.compile(r"[\[<(][^\[\]<>()]{8,400}[\]>)]")
_LOSS: Final = _any(r"truncated|omitted|discarded|dropped|elided|trimmed")


def tells_of_uncounted_loss(text: str) -> bool:
    """Whether one of the notices in the text stands apart, and tells of a loss with no amount."""
    return any(_LOSS.search(notice) and not stated_losses(notice) for notice in _BRACKETED.findall(text))


_MARKER: Final = re.compile(r"(?:[\[<(]|\.\.\.|…)[^\[\]<>()\n]{0,120}(?:[\]>)]|\.\.\.|…)")


def markers(text: str) -> list[str]:
    """What stands on a line of its own in a result, set off like a harness's note of a cut."""
    if not any(word in text for word in ("omitted", "truncated", "elided")):
        return []
    lines = (line.strip() for line in plain(text).splitlines())
    return [line for line in lines if _MARKER.fullmatch(line) and stated_losses(line)]
