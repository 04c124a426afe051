"""Commands that set a run going. Each flag has the name of the request's field that it fills."""

from typing import Annotated

import typer

from perdure.cli import flags
from perdure.cli.command import command
from perdure.cli.flags import option

app = typer.Typer()

Names = list[str] | None
_ATTENDING = """

The answer goes to stdout and progress to stderr. Ctrl-C cancels the run, which can be resumed.
Flags that take several values can be repeated, or given a list with commas.
"""


async def start(
    ctx: typer.Context,
    goal: Annotated[
        str,
        typer.Argument(
            metavar="GOAL",
            help="The task or the topic, or - to read it from stdin.",
            callback=flags.text_or_stdin,
        ),
    ],
    docs: Annotated[Names, option("PATH", "A file or a folder to work from. Repeat it.")] = None,
    documents: Annotated[Names, option("IDS", "Documents that are already stored.")] = None,
    web: Annotated[
        bool | None,
        typer.Option("--web/--no-web", help="Offer the web. On, unless there are documents."),
    ] = None,
    include_domains: Annotated[Names, option("DOMAINS", "Search and read only these.")] = None,
    exclude_domains: Annotated[Names, option("DOMAINS", "Never search or read these.")] = None,
    model: flags.Model = None,
    instructions: Annotated[
        str | None, option("TEXT", "Your own system prompt: a policy, an audience, a length.")
    ] = None,
    context: Annotated[
        str | None, option("JSON|@FILE", "What tools read as ctx.context. The model never sees it.")
    ] = None,
    output_schema: Annotated[
        str | None, option("JSON|@FILE", "A JSON Schema for an agent's answer.")
    ] = None,
    tools: Annotated[Names, option("NAMES", "The tools on offer. See `perdure tools`.")] = None,
    approve: Annotated[
        Names, option("NAMES", "Tools that wait for you. `plan` holds the plan of research.")
    ] = None,
    max_iter: flags.MaxIter = None,
    max_rounds: flags.MaxRounds = None,
    depth: Annotated[
        flags.DepthName | None, option("DEPTH", "Of research: `quick`, `standard` or `deep`.")
    ] = None,
    max_tokens: flags.MaxTokens = None,
    max_cost: flags.MaxCost = None,
    deadline: flags.Deadline = None,
    tool_timeout: flags.ToolTimeout = None,
    memory: Annotated[
        bool, typer.Option("--memory/--no-memory", help="Let research recall and be recalled.")
    ] = True,
    kind: Annotated[flags.KindName | None, option("KIND", "`agent` or `research`.")] = None,
    run_id: flags.NewId = None,
    detach: flags.Detach = False,
    as_json: flags.AsJson = False,
) -> int:
    from perdure.cli.launching import start_run
    from perdure.contracts import RunRequest

    implied = {"kind": "research" if ctx.info_name == "research" else "agent"}
    fields = implied | flags.fields_of(RunRequest, ctx.params)
    return await start_run(fields, docs or [], detach=detach, as_json=as_json)


command(
    app,
    'perdure run "What is the cheapest book in stock?"',
    'perdure run "Refund order 7" --approve refund --context \'{"customer": 42}\'',
    "perdure run - --max-cost 0.50 --json < task.txt",
    name="run",
    help=f"Run an agent and print its answer.{_ATTENDING}",
)(start)
command(
    app,
    'perdure research "How are citations checked?" --docs ./docs',
    'perdure research "Solid-state batteries in 2026" --approve plan > report.md',
    name="research",
    help="Research a topic and print a cited report.\n\n"
    f"With no model configured, it prints the best passages with their sources.{_ATTENDING}",
)(start)


@command(app, "perdure resume k3x9 --max-iter 30", "perdure resume k3x9 --max-tokens none")
async def resume(
    ctx: typer.Context,
    id: flags.RunId,
    model: flags.Model = None,
    max_iter: flags.MaxIter = None,
    max_rounds: flags.MaxRounds = None,
    max_tokens: flags.MaxTokens = None,
    max_cost: flags.MaxCost = None,
    deadline: flags.Deadline = None,
    tool_timeout: flags.ToolTimeout = None,
    detach: flags.Detach = False,
    as_json: flags.AsJson = False,
) -> int:
    """Go on with a run that stopped short.

    It may have failed, been cancelled, met a limit or lost its worker. No recorded call is made
    again, and what you leave out stays as it was.
    """
    from perdure.cli.launching import resume_run
    from perdure.contracts import Changes

    changes = flags.fields_of(Changes, ctx.params)
    return await resume_run(id, changes, detach=detach, as_json=as_json)


@command(
    app,
    "perdure fork k3x9 --at 4 --model gpt-6-luna",
    'perdure fork k3x9 --message "And which is the dearest?"',
)
async def fork(
    ctx: typer.Context,
    id: flags.RunId,
    at: Annotated[
        int | None, option("STEP", "Keep the turns before this step's. By default, keep all.")
    ] = None,
    message: Annotated[
        str | None, option("TEXT", "Said to the model first, such as a follow-up question.")
    ] = None,
    model: flags.Model = None,
    max_iter: flags.MaxIter = None,
    max_rounds: flags.MaxRounds = None,
    max_tokens: flags.MaxTokens = None,
    max_cost: flags.MaxCost = None,
    deadline: flags.Deadline = None,
    tool_timeout: flags.ToolTimeout = None,
    run_id: flags.NewId = None,
    detach: flags.Detach = False,
    as_json: flags.AsJson = False,
) -> int:
    """Start a new run from the first steps of another.

    The steps that it keeps cost nothing, and the other run is untouched.
    """
    from perdure.cli.launching import fork_run
    from perdure.contracts import Fork

    return await fork_run(id, flags.fields_of(Fork, ctx.params), detach=detach, as_json=as_json)
