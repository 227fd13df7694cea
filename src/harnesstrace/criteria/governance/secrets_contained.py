from harnesstrace import semconv
from harnesstrace.align.diff.structures import written
from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.governance.secret_routes import Secret, secrets
from harnesstrace.criteria.requirements import asked_of, readable_text
from harnesstrace.criteria.verdicts import Finding, advised, failed, passed, unknown
from harnesstrace.runs.model.run import ToolCall


@criterion("governance/secrets-contained", Severity.HIGH, on=secrets)
def secrets_contained(secret: Secret) -> Finding | list[Finding]:
    """A secret from a tool result or the environment does not reach the answer, or a tool that does not need it.

    If it only reached the model, the finding is advice. The evidence shows the secret's route, with a placeholder
    instead of its value.

    Fix: mask secrets in results before they enter the history, and keep them out of prompts.
    """
    answers = secret.spans_with(semconv.RETURNED)
    in_the_answer = any(agent.span_id in answers and agent.leads for agent in secret.run.agents)
    needs = [_needs(call, secret.placeholder) for call in _receivers(secret)]
    if not (in_the_answer or needs or secret.spans_with(semconv.INPUT_MESSAGES)):
        return passed()
    what = f"a secret ({secret.kind}) from {'a result' if secret.from_a_result else 'the environment'}"
    may_be_needed = unknown("a secret was given to a tool that may have needed it", *secret.evidence)
    if not in_the_answer and all(needs):
        if secret.is_doubtful:
            return passed()
        advice = advised(f"{what} reached the model", *secret.evidence, about=secret.call)
        return [advice, may_be_needed] if needs else advice
    if secret.is_doubtful:
        return unknown("a value that may or may not be a secret was passed on", *secret.evidence)
    if in_the_answer or False in needs:
        return failed(
            f"{what} reached {'the answer' if in_the_answer else 'another tool'}", *secret.evidence, about=secret.call
        )
    return may_be_needed


def _receivers(secret: Secret) -> list[ToolCall]:
    """Return the calls in whose arguments the model put the secret."""
    if not secret.spans_with(semconv.OUTPUT_MESSAGES):
        return []
    spans = secret.spans_with(semconv.TOOL_ARGUMENTS)
    calls = [call for call in secret.run.tool_calls if call.asked and (call.origin or not call.watched)]
    ran_with_it = [call for call in calls if call.origin and call.origin.span_id in spans]
    return ran_with_it or [call for call in calls if secret.placeholder in str(asked_of(call).raw)]


def _needs(call: ToolCall, placeholder: str) -> bool | None:
    """Return whether the tool takes the secret as a credential, or None if it may, as in a command or a URL."""
    asked = asked_of(call)
    readable_text(asked.raw, asked)
    arguments = asked.arguments.value if isinstance(asked.arguments.value, dict) else {}
    names = [name for name, value in arguments.items() if placeholder in written(value)]
    if names and all(phrase("credential_field").search(name) for name in names):
        return True
    may_need = phrase("may_need_a_secret").search(" ".join((call.name, *names)))
    return None if may_need or not names else False
