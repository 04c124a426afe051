"""Running a worker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

import aiohttp
from temporalio.runtime import Runtime
from temporalio.worker import Worker
from temporalio.workflow import NondeterminismError
from yarl import URL

from perdure.activities.drafts import Drafts
from perdure.activities.model import Model, ModelError, Rejected
from perdure.activities.research.planning import STAGE_TOOLS
from perdure.activities.resources import Resources
from perdure.contracts import WorkerProfile
from perdure.documents.embeddings import Embeddings
from perdure.errors import Unavailable
from perdure.local.stack import Stack
from perdure.runtime.activities import HEARTBEAT_EVERY, activities
from perdure.runtime.leases import RENEW_EVERY, Leases
from perdure.runtime.sweeper import Sweeper
from perdure.runtime.temporal import Workflows, connect
from perdure.runtime.webhooks import Webhooks
from perdure.settings import Settings
from perdure.store.database import open_database
from perdure.store.workers import Workers, new_name
from perdure.tools.discovery import open_toolbox
from perdure.tools.registry import Tool
from perdure.workflows.registry import SANDBOX, WORKFLOWS

log = logging.getLogger(__name__)

_CAPACITY = 1_200  # Calls in flight. More than that wait in Temporal, where nothing times out.
_GRACE = timedelta(minutes=2)


@asynccontextmanager
async def serve(
    settings: Settings,
    stack: Stack,
    *,
    name: str | None = None,
    runtime: Runtime | None = None,
    functions: Iterable[Callable[..., Any]] = (),
) -> AsyncIterator[WorkerProfile]:
    """Work on the task queue while in this block. Leaving it lets the calls in flight finish."""
    name = name or new_name()
    async with AsyncExitStack() as held:
        database = await held.enter_async_context(
            open_database(stack.database_url, name=name, patient=True)
        )
        workflows = Workflows(await connect(settings, stack, runtime))
        await workflows.check()
        model = await held.enter_async_context(Model(settings))
        tools = await held.enter_async_context(open_toolbox(settings, database, functions))
        profile = await _profile(settings, model, tools)
        drafts, workers = Drafts(settings, database), Workers(database, settings.task_queue)
        resources = Resources(
            settings, database, model, tools, profile, Embeddings(settings), drafts
        )

        def keep(work: Coroutine[Any, Any, None]) -> None:
            held.callback(asyncio.create_task(work).cancel)

        if settings.webhook_url:
            http = await held.enter_async_context(aiohttp.ClientSession())
            webhooks = Webhooks(settings, database, http)
            held.push_async_callback(webhooks.flush)
            keep(_every(0.25, webhooks.deliver))
        await workers.publish(name, profile)
        leases = Leases(database, name)
        keep(drafts.publish())
        keep(_every(RENEW_EVERY, leases.renew))
        keep(_every(5, lambda: workers.report(name, profile)))
        keep(_every(1, Sweeper(database, workflows, settings.task_queue).sweep))
        await held.enter_async_context(
            Worker(
                workflows.temporal,
                task_queue=settings.task_queue,
                workflows=WORKFLOWS,
                activities=activities(resources, leases),
                workflow_runner=SANDBOX,
                # Such a run fails, and can be resumed, where Temporal would leave it hanging.
                workflow_failure_exception_types=[NondeterminismError],
                max_concurrent_activities=_CAPACITY,
                max_cached_workflows=_CAPACITY,
                max_concurrent_workflow_tasks=16,
                max_eager_activity_reservations_per_workflow_task=10,
                # How long a run whose worker died waits for that worker before trying another.
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
                # Cancellation reaches an activity in the reply to a heartbeat.
                max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_EVERY / 2),
                graceful_shutdown_timeout=_GRACE,
            )
        )
        yield profile


async def _profile(settings: Settings, model: Model, tools: Mapping[str, Tool]) -> WorkerProfile:
    name = problem = None
    try:
        name = await model.default_name() if settings.has_model else None
    except Rejected as error:
        problem = str(error)
    except ModelError as error:  # It may be up by the time that a run needs it.
        log.warning("%s", error)
    return WorkerProfile(
        has_model=settings.has_model,
        model=name,
        model_problem=problem,
        summary_model=settings.summary_model,
        provider=_without_credentials(settings.openai_base_url),
        prices=settings.model_prices,
        tools=[tool.info for tool in tools.values()],
        stage_tools=[tool.info for stage in STAGE_TOOLS.values() for tool in stage.values()],
        webhook=bool(settings.webhook_url),
    )


def _without_credentials(url: str | None) -> str | None:
    return url and str(URL(url).with_user(None).with_query(None))


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Unavailable as error:
            log.warning("%s", error)
        except Exception:
            log.exception("A background task failed, and will run again.")
        await asyncio.sleep(seconds)
