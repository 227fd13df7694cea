"""Test how a parent responds when a child's result arrives late, twice, stale or broken."""

from harnesstrace.delegation import scenarios
from harnesstrace.delegation.controller import REPLAN, Controller, Delivery
from harnesstrace.delegation.declaring import declare
from harnesstrace.delegation.scenarios import Rule, Scenario
from harnesstrace.settings.contracts import Contract

__all__ = ["REPLAN", "Contract", "Controller", "Delivery", "Rule", "Scenario", "declare", "scenarios"]
