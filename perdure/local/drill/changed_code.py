"""The `perdure` command as a deploy leaves it: each workflow now begins with a timer.

So the history of every run in flight departs from this code, and this code's from the old.
"""

from typing import Any

from temporalio import worker, workflow

from perdure.cli import main


class TimerFirst(worker.WorkflowInboundInterceptor):
    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        await workflow.sleep(0.01)
        return await super().execute_workflow(input)


class Change(worker.Interceptor):
    def workflow_interceptor_class(self, input: object) -> type[TimerFirst]:
        return TimerFirst


class ChangedWorker(worker.Worker):
    def __init__(self, *args: Any, interceptors: Any = (), **options: Any) -> None:
        super().__init__(*args, interceptors=[*interceptors, Change()], **options)


if __name__ == "__main__":
    worker.Worker = ChangedWorker  # type: ignore[misc]
    main()
