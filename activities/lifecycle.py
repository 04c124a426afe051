"""The way into a run and the way out. Start, resume, fork and continue-as-new all open alike."""

from contextlib import suppress

from temporalio import activity

from perdure.activities.resources import Resources
from perdure.admission import admit
from perdure.contracts import Outcome, RunRequest, Status
from perdure.errors import Conflict, Invalid, ToolError
from perdure.store.journal import Superseded, sql
from perdure.store.runs import Runs
from perdure.text import clip, preview
from perdure.tools.output import conform
from perdure.workflows.protocol import MAIN, Cursor, Ending, Opening

_LONGEST_RESULT = 100_000  # Characters. A workflow's result is a payload; the journal has it all.


async def open_run(resources: Resources, opening: Opening) -> Cursor:
    info, database, profile = activity.info(), resources.database, resources.profile
    run_id, execution = info.workflow_id or "", info.workflow_run_id
    claim = {
        "run_id": run_id,
        "execution": execution,
        "first_execution": opening.first_execution,
        "model": profile.model,
    }
    is_first = execution == opening.first_execution
    run = await database.row(sql.claim, **claim)
    if run is None and is_first and not opening.accepted:  # Started from Temporal's side.
        request = _request(opening, run_id)
        await admit(request, profile, database)
        with suppress(Conflict):
            await Runs(database).create(request, info.task_queue)
        run = await database.row(sql.claim, **claim)
    if run is None or (run["ended"] and run["execution"] in (execution, None)):
        raise Superseded
    if run["execution"] != execution:
        raise Conflict(f"The id {run_id!r} belongs to another run. Start this one under a new id.")

    request = (await resources.setup(resources.journal(run["id"]))).request
    if is_first:
        try:  # A client can accept a run when no worker is there to say what it can serve.
            await admit(request, profile, database)
        except Invalid as error:
            await finish_run(resources, Ending(run["id"], Status.FAILED, error=str(error)))
            raise
    return Cursor(
        run=run["id"],
        goal=preview(request.goal, 200),
        position=run["position"],
        max_iter=request.max_iter,
        max_rounds=request.max_rounds,
        seconds_left=request.deadline and request.deadline - run["seconds_open"],
        deadline=request.deadline,
        has_model=profile.has_model,
        plan_needs_approval=profile.has_model and "plan" in request.approve,
    )


def _request(opening: Opening, run_id: str) -> RunRequest:
    given = {"goal": opening.request} if isinstance(opening.request, str) else opening.request
    if not isinstance(given, dict):
        raise Invalid('The input must be a run request or a goal, as in {"goal": "..."}.')
    ours = {"kind": opening.kind, "run_id": run_id}
    for field, value in ours.items():
        if given.get(field) not in (None, value):
            raise Invalid(
                f"The input's {field} is {given[field]!r:.200}, but the workflow's is "
                f"{str(value)!r}. Leave it out."
            )
    return RunRequest.parse(given | ours)


async def finish_run(resources: Resources, ending: Ending) -> Outcome | None:
    journal = resources.journal(ending.run)
    answer = output = citations = None
    if ending.answer:
        answer, citations = await journal.answer(ending.answer)
        if (schema := (await resources.setup(journal)).request.output_schema) is not None:
            with suppress(ToolError):  # Only the answer of a run that met a limit can fail here.
                output = conform(answer, schema)
    outcome = await journal.finish(ending, answer, output, citations)
    if outcome is None:
        return None
    resources.setups.pop(journal.execution, None)
    resources.threads.pop((journal.execution, MAIN), None)
    if outcome.final_answer and len(outcome.final_answer) > _LONGEST_RESULT:
        outcome.final_answer, outcome.output = clip(outcome.final_answer, _LONGEST_RESULT), None
    return outcome
