"""The settings under which a probe's runs are scored."""

from harnesstrace.probe.scenarios.effects import FACT
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project


def probe_policy(project: Project, *, of_scenarios: bool = False) -> Project:
    """Keep only the policy's scoring keys, and turn the agent layer off, since a probe has no real task or model.

    A scenario refuses small requests as too long, which a harness with a budget of its own may rightly not trim.
    """
    own = project.settings.policy
    policy = Policy(
        pinned_facts=(FACT,),
        weights=own.weights,
        off=(*own.off, "agent", *["context/overflow-handled"] * of_scenarios),
        accept=own.accept,
        enforce=own.enforce,
        wording=own.wording,
        criteria=own.criteria,
    )
    return project._replace(settings=project.settings.model_copy(update={"policy": policy, "contracts": ()}))
