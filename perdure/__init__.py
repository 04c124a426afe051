"""Perdure: AI agents that finish."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perdure.activities.context import ToolContext
    from perdure.activities.registry import register_tool
    from perdure.client import Client
    from perdure.contracts import Outcome, Run, RunRequest, Status, Step
    from perdure.errors import PerdureError, RetryTool, ToolError
    from perdure.settings import Settings

__all__ = [
    "Client",
    "Outcome",
    "PerdureError",
    "RetryTool",
    "Run",
    "RunRequest",
    "Settings",
    "Status",
    "Step",
    "ToolContext",
    "ToolError",
    "register_tool",
]

# Lightest first. Names load on first use, so that `perdure --help` pays for none of them.
_MODULES = [
    "errors",
    "contracts",
    "settings",
    "client",
    "activities.context",
    "activities.registry",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for path in _MODULES:
            if hasattr(module := import_module(f"perdure.{path}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'perdure' has no attribute {name!r}")
