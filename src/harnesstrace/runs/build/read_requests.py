"""Builds model calls from model spans, each with the whole history that its delta stands for."""

from collections import Counter
from functools import lru_cache

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.model.history import History, Triples
from harnesstrace.runs.model.run import Agent, Asked, Delta, ModelCall, ToolCall
from harnesstrace.semconv import Ending
from harnesstrace.wire import genai_json
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Message, Part, PartType, ToolDefinition, Usage, parts_of
from harnesstrace.wire.providers import finish_of, traits_of

_NO_BASE = (None, History(), True)
_TOOL_CALL, _OTHER, _COMPACTION = PartType.TOOL_CALL, PartType.OTHER, PartType.COMPACTION
_ADD_TOOLS = {"tool_addition", "tool_search_output", "tool_search_result", "additional_tools", "configuration_update"}
_ADDED = ToolDefinition("tools that a message added", type="hosted")
_TOKENS = (semconv.INPUT_TOKENS, semconv.OUTPUT_TOKENS, semconv.CACHE_READ_TOKENS, semconv.CACHE_WRITE_TOKENS)


class Requests:
    """Takes a run's model spans in order of start."""

    def __init__(self, messages: genai_json.MessageTable) -> None:
        self._messages = messages
        self._by_span: dict[str, tuple[ModelCall, History, bool]] = {}
        """Each call, the messages that were really in its request, and whether those are all known."""
        self._by_response: dict[str, ModelCall] = {}
        self._lapsing: set[ModelCall] = set()
        """The calls whose system prompt the server does not keep."""
        self._compacted: set[ModelCall] = set()
        self._gapped: dict[ModelCall, int] = {}
        """The calls that lack messages, as after a lost span, each with the number that its request had."""

    def read(self, span: StoredSpan, agent: Agent, side: bool) -> ModelCall:
        attributes = span.attributes
        call = ModelCall(**read_steps.step_fields(span, semconv.REQUEST_MODEL), agent=agent, side=side)
        call.second_hand = semconv.SOURCE in attributes
        call.api = read_steps.text(attributes, semconv.API)
        call.tool_choice = read_steps.text(attributes, semconv.TOOL_CHOICE)
        self._read_request(call, attributes)
        _read_reply(call, attributes)
        call.host = read_steps.text(attributes, semconv.SERVER_ADDRESS)
        call.answered_by = read_steps.text(attributes, semconv.RESPONSE_MODEL)
        call.name = call.name or call.answered_by or ""
        call.given = read_steps.given_of(attributes)
        if semconv.ASKS_FOR_CACHING in attributes:
            call.asks_for_caching = read_steps.flag(attributes, semconv.ASKS_FOR_CACHING)
        if semconv.RESPONSE_ID in attributes:
            self._by_response[str(attributes[semconv.RESPONSE_ID])] = call
        return call

    def _read_request(self, call: ModelCall, attributes: read_steps.Attributes) -> None:
        """Rebuild the messages and tools that were sent, from what is new and what was kept of an earlier request."""
        base, earlier, whole = self._by_span.get(str(attributes.get(semconv.INPUT_EXTENDS)), _NO_BASE)
        written = read_steps.structure(attributes, semconv.INPUT_MESSAGES)
        kept = _triples(attributes, len(earlier)) if base else []
        if base in self._gapped and kept != [(0, self._gapped[base], 0)]:
            kept = []  # Places in a history with a gap point at the wrong messages.
        new = genai_json.decode_messages(written) if base else self._messages.decode(written)
        others = {part.name for message in new for part in message.parts if part.type is _OTHER}
        sent = call.history = earlier.edited(kept, new)
        count = read_steps.number(attributes, semconv.INPUT_COUNT)
        if count is not None and count > len(sent):
            self._gapped[call] = count
        whole = (whole or not kept) and written is not None and count in (None, len(sent))
        whole &= "item_reference" not in others  # It stands for an item that the server holds.
        is_marked = semconv.SERVER_HISTORY in attributes or read_steps.flag(attributes, semconv.INPUT_PARTIAL)
        call.partial = is_marked or not whole
        call.rebuilt = call.second_hand and base is not None and semconv.INPUT_KEPT not in attributes
        self._by_span[call.span_id] = (call, sent, whole)
        if semconv.PROMPT_LAPSES in attributes:
            self._lapsing.add(call)
        may_compact = traits_of(call.api).ignores_history_before_compaction
        if may_compact and (base in self._compacted or any(parts_of(new, _COMPACTION))):
            self._compacted.add(call)
            call.history = _since_compaction(sent)
        elif semconv.PREVIOUS_RESPONSE_ID in attributes:
            self._add_server_history(call, self._by_response.get(str(attributes[semconv.PREVIOUS_RESPONSE_ID])))
        elif base and base.history is earlier:
            call.delta = Delta(base, kept)
        _read_tools(call, attributes, base)
        if not call.tools and semconv.PREVIOUS_RESPONSE_ID in attributes and traits_of(call.api).server_keeps_tools:
            prior = self._by_response.get(str(attributes[semconv.PREVIOUS_RESPONSE_ID]))
            call.tools, call.schemas_hidden = (prior.tools, prior.schemas_hidden) if prior else (None, False)
        if others & _ADD_TOOLS:
            call.tools = {**(call.tools or {}), _ADDED.name: _ADDED}

    def _add_server_history(self, call: ModelCall, prior: ModelCall | None) -> None:
        if prior is None:
            call.partial = True
            return
        sent = list(call.history)
        system = [message for message in sent[:1] if message.role == "system"]
        is_gone = system or prior in self._lapsing
        skipped = sum(message.role == "system" for message in prior.history.between(0, 1)) if is_gone else 0
        kept = [(skipped, len(prior.history) - skipped, len(system))]
        call.history = prior.history.edited(kept, [*system, Message("assistant", prior.reply), *sent[len(system) :]])
        call.partial |= prior.partial
        call.delta = Delta(prior, kept)


def _since_compaction(sent: History) -> History:
    """Drop what precedes the last compaction block: the client may send it, but the model is not shown it."""
    messages = list(sent)
    last = max((at for at, message in enumerate(messages) if any(parts_of([message], _COMPACTION))), default=0)
    return History([*(message for message in messages[: min(last, 1)] if message.role == "system"), *messages[last:]])


def _triples(attributes: read_steps.Attributes, size: int) -> Triples:
    written = read_steps.items(attributes, semconv.INPUT_KEPT)
    if written == [0, size, 0] or (size and not written and semconv.SOURCE in attributes):  # A transcript keeps all.
        return [(0, size, 0)]
    numbers = [item for item in written if type(item) is int and item >= 0]
    triples = list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False))
    # Without a bound, a few crafted spans could double the history at every step.
    return triples if sum(length for _, length, _ in triples) <= size + 16 * len(triples) else []


def _read_tools(call: ModelCall, attributes: read_steps.Attributes, base: ModelCall | None) -> None:
    if (written := read_steps.structure(attributes, semconv.TOOL_DEFINITIONS)) is not None:
        call.tools, call.repeated_tools = _tools_in_text(written) if isinstance(written, str) else _tools_in(written)
        call.schemas_hidden = semconv.TOOL_DEFINITIONS not in attributes
    elif base:
        call.tools, call.repeated_tools, call.schemas_hidden = base.tools, base.repeated_tools, base.schemas_hidden
    if (schema := read_steps.structure(attributes, semconv.OUTPUT_SCHEMA)) is not None:
        schema = loads_or(schema) if semconv.OUTPUT_SCHEMA in attributes else {}
        call.output_schema = schema if isinstance(schema, dict) else None


def _tools_in(written: object) -> tuple[dict[str, ToolDefinition], tuple[str, ...]]:
    """Return the tools by name, and the names that are offered twice."""
    offered = genai_json.decode_tools(written)
    names = Counter(tool.name for tool in offered if tool.type != "hosted")  # Those have no name of their own.
    return {tool.name: tool for tool in offered}, tuple(name for name, count in names.items() if count > 1)


_tools_in_text = lru_cache(maxsize=32)(_tools_in)
"""An agent offers the same tools in each request of each run."""


def _read_reply(call: ModelCall, attributes: read_steps.Attributes) -> None:
    replies = genai_json.decode_messages(read_steps.structure(attributes, semconv.OUTPUT_MESSAGES))
    call.reply = replies[0].parts if replies else ()
    call.finish = finish_of(reasons[0]) if (reasons := read_steps.items(attributes, semconv.FINISH_REASONS)) else None
    call.ending = read_steps.member(Ending, attributes.get(semconv.ENDING)) or Ending.COMPLETE
    call.declined = attributes.get(semconv.IS_REFUSAL) is True
    call.http_status = read_steps.number(attributes, semconv.HTTP_STATUS)
    call.request_bytes = read_steps.number(attributes, semconv.REQUEST_BYTES)
    if semconv.INPUT_TOKENS in attributes or semconv.OUTPUT_TOKENS in attributes:
        given, made, read, written = [read_steps.number(attributes, name) or 0 for name in _TOKENS]
        written = written or read_steps.number(attributes, semconv.CACHE_CREATION_TOKENS) or 0
        for_an_hour = written and read_steps.number(attributes, semconv.CACHE_WRITE_1H_TOKENS)
        tells_of_cache = semconv.CACHE_READ_TOKENS in attributes
        call.usage = Usage(given, made, read, written, tells_of_cache, _apart(attributes), 0, for_an_hour or 0)
    call.calls = [_asked(call, part) for part in call.reply if part.type is _TOOL_CALL]


def _apart(attributes: read_steps.Attributes) -> tuple[int, int]:
    if semconv.TOKENS_APART not in attributes:
        return 0, 0
    counts = [each for each in read_steps.items(attributes, semconv.TOKENS_APART) if type(each) is int]
    given, made, *_ = *counts, 0, 0
    return given, made


def _asked(request: ModelCall, part: Part) -> ToolCall:
    name = part.name or ""
    if "." in name and request.tools and name not in request.tools and name.rpartition(".")[2] in request.tools:
        name = name.rpartition(".")[2] if traits_of(request.api).has_tool_namespaces else name
    return ToolCall(name=name, agent=request.agent, asked=Asked(request, name, part.id, part.content, part.pending))
