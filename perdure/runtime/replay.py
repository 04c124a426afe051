"""Running a recorded history through today's workflow code. No model or tool is called."""

from collections.abc import Iterable

from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from perdure.contracts import Replay
from perdure.errors import NotFound
from perdure.runtime.temporal import RPC_TIMEOUT, Workflows
from perdure.store.runs import Head
from perdure.text import preview
from perdure.workflows.registry import SANDBOX, WORKFLOWS


async def replay_run(workflows: Workflows, run: Head) -> Replay:
    """Replay every execution of a run: its resumes, resets and continuations."""
    histories = []
    for execution in run.executions or [""]:
        handle = workflows.temporal.get_workflow_handle(run.run_id, run_id=execution or None)
        with workflows.reaching():
            histories.append(await handle.fetch_history(rpc_timeout=RPC_TIMEOUT))
    if not histories:
        raise NotFound(f"Temporal has no history of run {run.run_id}. Its steps are still stored.")
    return await replay(histories)


async def replay(histories: Iterable[WorkflowHistory]) -> Replay:
    replayer = Replayer(
        workflows=WORKFLOWS, workflow_runner=SANDBOX, data_converter=pydantic_data_converter
    )
    events = 0
    for history in histories:
        result = await replayer.replay_workflow(history, raise_on_replay_failure=False)
        if result.replay_failure:
            cause = preview(str(result.replay_failure), 1_000)
            return Replay(matches=False, detail=f"Execution {history.run_id} departs: {cause}")
        events += len(history.events)
    return Replay(
        matches=True, detail=f"Today's code makes the same decisions over {events:,} events."
    )
