"""A scripted model on loopback, and the provocations that use it to test a harness."""

from harnesstrace.probe.model.request import Request, ToolResult
from harnesstrace.probe.model.script import Gate, Reply, Script, call, error, overflow, rate_limited, say, think
from harnesstrace.probe.model.scripted_model import ScriptedModel

__all__ = [
    "Gate",
    "Reply",
    "Request",
    "Script",
    "ScriptedModel",
    "ToolResult",
    "call",
    "error",
    "overflow",
    "rate_limited",
    "say",
    "think",
]
