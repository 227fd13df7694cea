"""The settings under which a probe's runs are scored."""

from harnesstrace.probe.scenarios.effects import FACT
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project


def probe_policy(project: Project) -> Project:
    """Keep only the policy's scoring keys, and turn the agent layer off, since a probe has no real task or model."""
    own = project.settings.policy
    policy = Policy(
        pinned_facts=(FACT,),
        weights=own.weights,
        off=(*own.off, "agent"),
        accept=own.accept,
        enforce=own.enforce,
        wording=own.wording,
        criteria=own.criteria,
    )
    return project._replace(settings=project.settings.model_copy(update={"policy": policy, "contracts": ()}))
