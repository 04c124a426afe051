"""A home that the first release wrote, opened by today's code. `tests/formats/make.py` made it."""

import ast
import asyncio
import inspect
import json
import lzma
from pathlib import Path
from types import SimpleNamespace

import asyncpg
import pytest
from pydantic_core import to_jsonable_python

from perdure import Client
from perdure.documents.embeddings import Embeddings
from perdure.local.ports import free_port
from perdure.local.stack import open_stack
from perdure.testing import ScriptedModel, ScriptedWeb, call
from perdure.testing.client import scripted_settings
from tests.formats.program import parent_worker, read_run
from tests.support import (
    PERDURE,
    Processes,
    environment,
    eventually,
    question_of,
    researcher,
    stage_of,
    until,
)

FORMATS = Path(__file__).parents[1] / "formats"
ISLAND = ["How many passengers does the ferry carry?", "Where do puffins nest?"]


def stored(name):
    return lzma.decompress((FORMATS / "1" / f"{name}.xz").read_bytes())


SHOWN = json.loads(stored("shown.json"))
ENDED = [run["run_id"] for run in SHOWN["list"] if run["completed_at"]]


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def assert_reads_as(now, then):
    assert without_new_fields(to_jsonable_python(now), then) == then


def respond(request):
    """An agent answers with its last result, but tries an interrupted payment again."""
    if "Handle the case" not in request.text:
        return researcher(ISLAND)(request)
    if "case in-payment." in request.text and request.turn == 1:
        return call("pay", amount=5)
    if "search_documents" in request.tools and not request.results:
        return call("search_documents", query="holiday kettle rent")
    return request.results[-1] if request.results else "Hello"


@pytest.fixture(scope="module")
async def home(tmp_path_factory):
    """The restored home with today's worker on it, and what it showed before the worker began."""
    folder = tmp_path_factory.mktemp("upgrade")
    async with ScriptedModel() as model, ScriptedWeb(raw_content=True) as web:
        model.respond(respond)
        web.page("ferry", "The ferry carries 220 passengers and sails twice daily.")
        settings = scripted_settings(
            model,
            web,
            home=folder / "home",
            temporal_port=free_port(),
            tools=FORMATS / "tools",
            model_prices={"scripted": (1, 4)},
            embedding_model="Xenova/all-MiniLM-L6-v2",
        )
        temporal = settings.home / "servers" / "temporal"
        temporal.mkdir(parents=True)
        (temporal / "temporal.db").write_bytes(stored("temporal.db"))
        (folder / "calls.jsonl").touch()
        async with open_stack(settings) as stack:
            postgres = await asyncpg.connect(stack.database_url)
            await postgres.execute(stored("postgres.sql").decode())
            await postgres.close()
            async with Client(settings, worker=False) as client:
                listed = (await client.list()).runs
                runs = {run.run_id: await read_run(client, run.run_id) for run in listed}
                processes = Processes(settings, folder)
                try:
                    await processes.start("worker")
                    await eventually(client.profile)
                    yield SimpleNamespace(
                        client=client, model=model, web=web, folder=folder, list=listed, runs=runs
                    )
                finally:
                    await processes.close()


def tool_calls(home, run_id):
    """Those made since the upgrade."""
    calls = map(json.loads, (home.folder / "calls.jsonl").read_text().splitlines())
    return [call[1:] for call in calls if call[0] == run_id]


def model_calls(home, run_id):
    """Those made since the upgrade."""
    goal = SHOWN["runs"][run_id]["run"]["goal"]
    return [request for request in home.model.requests if goal in request.messages[1].text]


async def completed(home, run_id):
    """The completed run. Its finished steps must be as they were, and its stream unbroken."""
    run = await until(home.client, run_id, lambda run: run.status == "completed")
    then = SHOWN["runs"][run_id]
    for step in then["run"]["steps"]:
        if step["completed_at"]:
            assert_reads_as(run.steps[step["step_number"] - 1], step)
    seen = then["run"]["last_event_id"]
    ids = [event.id async for event in home.client.stream(run_id, after=seen)]
    assert ids == list(range(seen + 1, run.last_event_id + 1))
    return run


async def test_the_runs_are_listed_as_they_were(home):
    assert [run.run_id for run in home.list] == [run["run_id"] for run in SHOWN["list"]]
    assert_reads_as(
        [run for run in home.list if run.run_id in ENDED],
        [run for run in SHOWN["list"] if run["run_id"] in ENDED],
    )


@pytest.mark.parametrize("run_id", ENDED)
async def test_an_ended_run_reads_as_it_did_with_its_prompts_sources_and_events(home, run_id):
    assert_reads_as(home.runs[run_id], SHOWN["runs"][run_id])


@pytest.mark.parametrize("run_id", ["summarized", "documents"])
async def test_an_ended_run_replays_step_by_step(home, run_id):
    replay = await asyncio.create_subprocess_exec(
        *(*PERDURE, "replay", run_id),
        env=environment(home.client.settings),
        cwd=home.folder,
        stdout=asyncio.subprocess.PIPE,
    )
    printed = (await replay.communicate())[0].decode()

    assert replay.returncode == 0, printed
    tools = [step["tool_name"] for step in SHOWN["runs"][run_id]["run"]["steps"]]
    assert all(printed.count(tool) >= tools.count(tool) for tool in filter(None, tools)), printed


async def test_documents_keep_their_text_and_are_searched(home):
    documents = (await home.client.documents.list()).documents
    assert_reads_as(documents, SHOWN["documents"])

    ids = [document.id for document in documents]
    names = {document.id: document.name for document in documents}
    for query, name, page in [("会议室", "handbook.md", None), ("rent", "lease.pdf", 2)]:
        best = (await home.client.documents.search(ids, query, 1_000))[0]
        assert (names[ids[best.source]], best.page) == (name, page)
        assert query in best.text


async def test_a_new_run_reads_the_stored_text_of_each_document(home):
    ids = [document["id"] for document in SHOWN["documents"]]
    run = await home.client.run("Handle the case of the documents.", documents=ids)

    texts = {s.url: (await home.client.source(run.run_id, s.n)).text for s in run.sources}
    assert texts == SHOWN["document_texts"]


@pytest.mark.parametrize("goal", ["Heart attacks in women", "Myocardial infarction risk factors"])
async def test_earlier_research_is_recalled_by_keyword_and_by_meaning(home, goal):
    embeddings = Embeddings(home.client.settings)
    await eventually(lambda: embeddings.embed(goal), timeout=120)  # No run waits for a download.
    run = await home.client.run(goal, kind="research")

    assert "What causes heart attacks? (web, " in run.steps[0].tool_result
    [page] = SHOWN["runs"]["web"]["sources"]
    assert (await home.client.source(run.run_id, 1)).text == page["text"]


@pytest.mark.parametrize("run_id", ["rate-limited", "in-model-call", "under-budget"])
async def test_a_run_left_in_a_model_call_makes_only_that_call(home, run_id):
    run = await completed(home, run_id)

    assert run.final_answer == "Paid 5 for ada"
    assert [request.turn for request in model_calls(home, run_id)] == [1]
    assert tool_calls(home, run_id) == []


async def test_a_run_that_no_worker_had_opened_begins(home):
    assert (await completed(home, "never-opened")).final_answer == "Hello"
    assert len(model_calls(home, "never-opened")) == 1


async def test_a_repeatable_tool_that_was_cut_off_runs_again(home):
    run = await completed(home, "in-look-up")

    assert run.final_answer.startswith("tea costs 7 coins.")
    assert [request.turn for request in model_calls(home, "in-look-up")] == [1]
    assert tool_calls(home, "in-look-up") == [["look_up", "tea"]]


async def test_a_payment_that_was_cut_off_is_not_made_again_without_approval(home):
    await until(home.client, "in-payment", lambda run: run.steps[-1].status == "waiting")
    await home.client.deny("in-payment", 2, reason="The bank shows that it was paid.")
    run = await completed(home, "in-payment")

    assert [step.status for step in run.steps] == ["interrupted", "denied", "completed"]
    assert [request.turn for request in model_calls(home, "in-payment")] == [1, 2]
    assert tool_calls(home, "in-payment") == []


@pytest.mark.parametrize("run_id", ["awaiting-approval", "child"])
async def test_a_payment_that_waited_is_made_once_it_is_approved(home, run_id):
    assert (await home.client.step(run_id, 2)).status == "waiting"
    assert tool_calls(home, run_id) == []

    await home.client.approve(run_id, 2)

    assert (await completed(home, run_id)).final_answer == "Paid 90 for ada"
    assert [request.turn for request in model_calls(home, run_id)] == [2]
    assert tool_calls(home, run_id) == [["pay", 90]]
    if run_id == "child":
        temporal = (await home.client.workflows()).temporal
        async with parent_worker(temporal), asyncio.timeout(60):
            outcome = await temporal.get_workflow_handle("parent").result()
        assert (outcome["status"], outcome["final_answer"]) == ("completed", "Paid 90 for ada")


async def test_research_that_waited_follows_its_plan_once_it_is_approved(home):
    plan = SHOWN["runs"]["awaiting-plan"]["run"]["step_count"]
    assert (await home.client.step("awaiting-plan", plan)).status == "waiting"
    assert model_calls(home, "awaiting-plan") == []

    question = "How often does the ferry sail?"
    await home.client.approve("awaiting-plan", plan, tool_args={"questions": [question]})
    run = await completed(home, "awaiting-plan")

    assert "sails twice daily [" in run.final_answer
    assert "plan" not in map(stage_of, model_calls(home, "awaiting-plan"))
    assert home.web.searches.count(question) == 1


async def test_research_killed_in_a_round_does_only_what_was_left(home):
    run = await completed(home, "mid-round")

    assert "220 passengers" in run.final_answer
    assert "9,000 puffins" in run.final_answer
    assert all(citation.supported for citation in run.citations)
    asked = [(stage_of(r), question_of(r), r.turn) for r in model_calls(home, "mid-round")]
    assert [call for call in asked if call[0] in ("plan", "research")] == [
        ("research", ISLAND[1], 1)
    ]
    assert [step.tool_attempt for step in run.steps if step.tool_name == "web_search"] == [1, 1]


@pytest.mark.parametrize(("run_id", "turn"), [("failed", 1), ("cancelled", 1), ("max-iter", 2)])
async def test_a_run_that_had_stopped_resumes(home, run_id, turn):
    await home.client.resume(run_id, max_iter=5)

    assert (await completed(home, run_id)).final_answer == "Paid 5 for ada"
    assert [len(request.results) for request in model_calls(home, run_id)] == [turn]
    assert tool_calls(home, run_id) == []


async def test_the_code_in_the_released_docs_still_runs(make_settings, model, monkeypatch, capsys):
    settings, names = make_settings(tools=None), {"__name__": __name__}
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)

    async def execute(*blocks):
        for block in blocks:
            result = eval(compile(block, "docs", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
            if inspect.isawaitable(result):
                await result

    pages = json.loads(stored("examples.json"))
    first, *rest = pages.pop("python.md")
    model.script("Clean Code")
    async with Client(settings, worker=True) as serving:  # The embedded stack's would start itself.
        await serving.profile()
        await execute(first)
    model.script(call("refund", dollars=20), call("task_complete", answer={"refunded": 20}))
    model.script(call("refund", dollars=300), "Done.", "By Friday.")
    await execute(*rest)
    assert capsys.readouterr().out.endswith("Clean Code\nrefunded=20.0\nBy Friday.\n")
    await names["test_a_denied_refund_is_not_paid"]()

    await execute(*(block for page in pages.values() for block in page))
    await names["test_research_on_tides"]()
    model.script(
        [call("refund", order="A-2", amount=5), call("translate", text="Hi")], "Salut", "."
    )
    async with Client(tools=[names["refund"], names["translate"]]) as client:
        run = await client.run("Refund me, in French.", context={"customer": "ada"})
    assert run.steps[0].tool_result.startswith("Refunded $5.00, reference ")
    assert run.steps[1].tool_result == "Salut"
