"""Fails when an installed SDK has a finish reason, an item type or a usage field that nobody here has looked at."""

import typing

import botocore.session
import cohere
import pytest
from anthropic.types import beta
from google.genai import interactions
from google.genai import types as gemini
from openai.types import CompletionUsage, responses
from openai.types.chat.chat_completion import Choice
from openai.types.responses.response import IncompleteDetails

from harnesstrace.semconv import Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import PartType
from harnesstrace.wire.providers import finish_of

BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")


def literals(kind):
    if typing.get_origin(kind) is typing.Literal:
        return set(typing.get_args(kind))
    return {value for each in typing.get_args(kind) for value in literals(each)}


def field(model, name):
    return literals(model.model_fields[name].annotation)


def item_types(union):
    if hasattr(union, "model_fields"):
        return field(union, "type") if "type" in union.model_fields else set()
    return {name for each in typing.get_args(union) for name in item_types(each)}


FINISHES = {
    "chat": field(Choice, "finish_reason"),
    "responses": literals(responses.ResponseStatus) | field(IncompleteDetails, "reason"),
    "messages": literals(beta.BetaStopReason),
    "gemini": {each.value for each in gemini.FinishReason},
    "interactions": field(interactions.Interaction, "status"),
    "converse": set(BEDROCK.shape_for("StopReason").enum),
    "cohere": literals(cohere.ChatFinishReason),
}
WHOLE = (
    "stop stop_sequence end_turn completed complete idle tool_calls tool_call tool_use function_call requires_action"
)


@pytest.mark.parametrize("api", FINISHES)
def test_every_finish_reason_is_known_and_few_are_a_normal_end(api):
    read = {reason.lower(): finish_of(reason) for reason in FINISHES[api]}
    assert len(read) > 3 and {reason for reason, finish in read.items() if finish not in set(Finish)} == set()
    assert {reason for reason, finish in read.items() if finish in (Finish.STOP, Finish.TOOL_CALL)} <= set(
        WHOLE.split()
    )


THE_SERVERS = """
additional_tools clock_call clock_call_output code_interpreter_call configuration_update current_time_reminder
file_search_call image_generation_call mcp_approval_request mcp_approval_response mcp_call mcp_list_tools program
program_output reasoning_deadline web_search_call
advisor_tool_result bash_code_execution_tool_result code_execution_tool_result container_upload fallback
mcp_tool_listing mcp_tool_result mcp_tool_use server_tool_use text_editor_code_execution_tool_result
tool_search_tool_result web_fetch_tool_result web_search_tool_result
"""
"""The harness neither runs these nor answers them with a result."""


def test_every_item_is_read_or_known_to_be_the_servers():
    kinds = item_types(responses.ResponseOutputItem) | item_types(beta.BetaContentBlock)
    samples = {
        kind: {"type": kind, "call_id": "c", "execution": "client" * ("tool_search_" in kind or "video" in kind)}
        for kind in kinds
    }
    samples["tool_search_tool_result"].pop("execution")
    unread = {
        kind for kind, item in samples.items() if {p.type for p in blocks.message(item).parts} == {PartType.OTHER}
    }
    assert unread == set(THE_SERVERS.split()) & kinds


def test_every_other_providers_block_is_known():
    assert set(BEDROCK.shape_for("ContentBlock").members) <= {
        *("text", "image", "document", "video", "audio", "toolUse", "toolResult", "guardContent", "cachePoint"),
        *("reasoningContent", "citationsContent", "searchResult", "toolAddition", "toolRemoval"),
    }
    content = {name for name in gemini.Part.model_fields if not name.endswith("_metadata")}
    assert content <= {
        *("text", "thought", "thought_signature", "function_call", "function_response", "inline_data", "file_data"),
        *("executable_code", "code_execution_result", "tool_call", "tool_response"),
        *("media_resolution", "media_processing", "audio_transcription"),
    }


@pytest.mark.parametrize(
    ("fields", "counted", "inside_those_or_no_tokens"),
    [
        (CompletionUsage.model_fields, "prompt_tokens completion_tokens total_tokens", ""),
        (responses.ResponseUsage.model_fields, "input_tokens output_tokens total_tokens", ""),
        (
            beta.BetaUsage.model_fields,
            "input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens iterations",
            "cache_creation fallback_credit inference_geo server_tool_use service_tier speed",
        ),
        (
            gemini.GenerateContentResponseUsageMetadata.model_fields,
            "prompt_token_count candidates_token_count thoughts_token_count cached_content_token_count "
            "tool_use_prompt_token_count",
            "total_token_count traffic_type service_tier",
        ),
        (
            interactions.Usage.model_fields,
            "total_input_tokens total_output_tokens total_thought_tokens total_cached_tokens total_tool_use_tokens",
            "total_tokens initial_input_tokens grounding_tool_count",
        ),
        (
            BEDROCK.shape_for("TokenUsage").members,
            "inputTokens outputTokens cacheReadInputTokens cacheWriteInputTokens",
            "totalTokens",
        ),
        (cohere.Usage.model_fields, "tokens billed_units cached_tokens", ""),
    ],
)
def test_every_usage_field_is_known(fields, counted, inside_those_or_no_tokens):
    totals = {name for name in fields if not name.lower().endswith(("details", "by_modality", "seconds"))}
    assert totals == {*counted.split(), *inside_those_or_no_tokens.split()}
