"""Workflows decide. They are deterministic: no I/O, no settings, no clock but Temporal's."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from perdure.workflows.agent import Agent
from perdure.workflows.research import Research

WORKFLOWS = [Agent, Research]

# Our modules hold no state, so the sandbox need not import them again for every run.
SANDBOX = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules("perdure")
)
