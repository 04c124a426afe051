import asyncio
from datetime import UTC, datetime
from itertools import count

import pytest

from perdure.activities.research.questions import questions_in
from perdure.citations.prose import renumber
from perdure.spec import DOCUMENT_TOOLS
from perdure.testing import call, fail
from tests.support import question_of, researcher, stage_of, waiting

FACTS = {
    "lighthouse": "The Skerry lighthouse was lit in 1871 and stands 41 metres high.",
    "ferry": "The island ferry carries 220 passengers and sails twice daily.",
    "puffins": "About 9,000 puffins nest on the northern cliffs each summer.",
}
QUESTIONS = [
    "When was the lighthouse lit?",
    "How many passengers fit the ferry?",
    "Where do puffins nest?",
]


@pytest.fixture
def island(web):
    return {name: web.page(name, fact, title=name.title()) for name, fact in FACTS.items()}


async def upload(client):
    return [(await client.documents.add(f"{n}.md", fact.encode())).id for n, fact in FACTS.items()]


async def research(client, goal="Tell me about the island", **fields):
    return await client.run(goal, **{"kind": "research", "memory": False, **fields})


def stages(run):
    return list(dict.fromkeys(step.stage for step in run.steps))


async def test_research_goes_through_its_stages_to_a_checked_report(client, model, island):
    model.respond(researcher(QUESTIONS))

    run = await research(client)

    assert (run.status, run.rounds) == ("completed", 1)
    assert stages(run) == [
        "recall",
        "plan",
        "research",
        "reflect",
        "synthesize",
        "verify",
        "persist",
    ]
    assert {source.url for source in run.sources} == set(island.values())
    assert len(run.citations) == 3
    for citation in run.citations:
        assert citation.supported
        assert citation.passage in (await client.source(run.run_id, citation.source)).text
    assert all(url in run.final_answer for url in island.values())
    assert all(str(datetime.now(UTC).date()) in request.text for request in model.requests)
    assert (await client.replay(run.run_id)).matches


async def test_a_model_that_always_finds_gaps_gets_exactly_max_rounds(client, model, island):
    numbers = count()
    model.respond(
        researcher(QUESTIONS[:1], gaps=lambda: [f"ferry {next(numbers)}" for _ in range(7)])
    )
    run = await research(client, max_rounds=3)
    assert (run.status, run.rounds) == ("completed", 3)
    asked = {(step.round, step.question) for step in run.steps if step.question}
    assert sorted(number for number, _ in asked) == [1] + [2] * 5 + [3] * 5
    assert [stage_of(request) for request in model.requests].count("reflect") == 2


@pytest.mark.parametrize(("depth", "turns"), [("quick", 3), ("standard", 6)])
async def test_a_sub_question_is_told_its_turns_and_the_last_has_no_tools(
    client, model, island, depth, turns
):
    usual = researcher(QUESTIONS[:1])
    model.respond(
        lambda r: call("web_search", query="lighthouse") if "web_search" in r.tools else usual(r)
    )
    assert (await research(client, depth=depth)).status == "completed"
    asked = [request for request in model.requests if question_of(request)]
    assert [bool(request.tools) for request in asked] == [True] * (turns - 1) + [False]
    assert f"You have {turns} turns" in asked[0].text


async def test_a_run_over_documents_never_touches_the_web(client, model, web, island):
    model.script(call("plan", questions=QUESTIONS[:1]), call("web_search", query="secret"))
    model.respond(researcher([]))
    run = await research(client, documents=await upload(client))
    assert model.requests[1].tools == [*DOCUMENT_TOOLS, "code_execution"]
    assert run.status == "completed"
    assert (web.searches, web.visits) == ([], [])


async def test_with_no_model_research_gives_an_evidence_digest(connect, model):
    client = await connect(openai_base_url=None)
    run = await research(client, "How high is the lighthouse?", documents=await upload(client))
    assert run.status == "completed"
    assert run.final_answer.startswith("No model wrote this")
    assert FACTS["lighthouse"] in run.final_answer
    assert run.citations[0].passage == FACTS["lighthouse"]
    assert (run.total_tokens, model.count) == (0, 0)

    follow_up = await client.fork(run.run_id, message="Where do puffins nest?")
    assert (await client.wait(follow_up.run_id)).citations[0].passage == FACTS["puffins"]


@pytest.mark.parametrize(("status", "why"), [(None, "Nothing was found"), (401, "TAVILY_API_KEY")])
async def test_with_no_evidence_no_report_is_invented(client, model, web, status, why):
    if status:
        web.fail(status, times=9)
    model.respond(researcher(QUESTIONS, report="From memory: it is lovely."))
    run = await research(client)
    assert run.final_answer.startswith("No evidence was found")
    assert why in run.final_answer.replace("\\", "")
    assert "synthesize" not in map(stage_of, model.requests)


async def test_code_searches_if_the_model_never_does(client, model, web, island):
    usual = researcher(QUESTIONS[:1])
    model.respond(lambda request: "I just know." if question_of(request) else usual(request))
    run = await research(client, "The lighthouse")
    assert web.searches == ["The lighthouse"]
    assert run.citations[0].supported


async def test_a_failed_or_empty_sub_question_is_named_and_spares_the_rest(client, model, island):
    usual = researcher([*QUESTIONS[:2], "Zebras?"])
    model.respond(lambda r: fail(400, "Filtered") if "ferry" in question_of(r) else usual(r))
    run = await research(client)
    assert run.status == "completed"
    unanswered = run.final_answer.partition("## Not answered")[2]
    assert QUESTIONS[1] in unanswered
    assert "Filtered" in unanswered
    assert "Zebras?" in unanswered
    assert QUESTIONS[0] not in unanswered


async def test_a_report_survives_a_model_that_cannot_verify_it(client, model, island):
    usual = researcher(QUESTIONS[:1], report="It is made of cheese [1].")
    model.respond(lambda r: fail(400, "No") if stage_of(r) == "verify" else usual(r))
    run = await research(client)
    assert run.status == "completed"
    assert "cheese [1] [unchecked]" in run.final_answer


@pytest.mark.parametrize(
    ("text", "questions"),
    [
        ('Sure [1]!\n```json\n{"questions": ["a b", "c"]}\n```', ["a b", "c"]),
        ('{"questions": "just one"}', ["just one"]),
        ('"just one"', ["just one"]),
        ('{"questions": "[\\"a\\", \\"b\\"]"}', ["a", "b"]),
        ('[{"question": "a"}, "a", " "]', ["a"]),
        ('{"gaps": []}', []),
        ("I would rather not.", None),
        ('{"questions": 3}', None),
    ],
)
def test_questions_are_found_however_they_are_wrapped(text, questions):
    assert questions_in(text) == questions


async def test_with_no_usable_plan_the_goal_is_the_question(client, model, web, island):
    model.script("I would rather not.", call("plan", questions=[]))
    model.respond(researcher([]))
    assert (await research(client, "The ferry")).status == "completed"
    assert web.searches == ["The ferry"]


async def test_a_person_can_deny_and_edit_the_plan_before_anything_is_searched(
    client, model, web, island
):
    model.respond(researcher(QUESTIONS))
    run = await client.start("The island", kind="research", approve=["plan"], memory=False)
    await client.deny(run.run_id, (await waiting(client, run.run_id)).step_count, reason="Narrower")
    step = (await waiting(client, run.run_id)).steps[-1]
    assert "Narrower" in model.requests[1].results[0]
    assert not web.searches

    await client.approve(run.run_id, step.step_number, tool_args={"questions": ["puffins"]})

    assert (await client.wait(run.run_id)).status == "completed"
    assert web.searches == ["puffins"]


async def test_recalled_notes_are_cited_without_a_new_search(client, model, web, island):
    goal = f"Skerry lighthouse {client.settings.task_queue}"
    model.respond(usual := researcher(QUESTIONS[:1]))
    first = await research(client, goal, memory=True)
    model.reset()
    model.respond(lambda r: "Lit in 1871 [1]." if question_of(r) else usual(r))

    second = await research(client, goal, memory=True)

    assert first.run_id in second.steps[0].tool_result
    assert "lit in 1871" in model.requests[0].text
    assert len(web.searches) == 1
    assert second.sources[0].retrieved_at == first.sources[0].retrieved_at
    assert second.citations[0].supported

    assert await client.copies(first.run_id) == [second.run_id]
    await client.delete(first.run_id, copies=True)
    assert "No related" in (await research(client, goal, memory=True)).steps[0].tool_result


async def test_a_callers_tool_becomes_a_source_and_is_not_remembered(client, model, ledger):
    usual = researcher(["Tea?"], report="Tea costs 7 coins [1].")
    model.script(call("plan", questions=["Tea?"]), call("look_up", item="tea"))
    verdict = {"id": 1, "verdict": "supported", "quotes": [{"text": "tea costs 7 coins"}]}
    judged = call("give_verdicts", verdicts=[verdict])
    model.respond(lambda request: judged if stage_of(request) == "verify" else usual(request))
    run = await research(client, tools=["look_up"], context=ledger.context, memory=True)
    assert run.citations[0].supported
    assert run.steps[-1].tool_result.startswith("Not remembered")


async def test_a_fork_keeps_the_stages_before_its_step(client, model, web, island):
    model.respond(researcher(QUESTIONS))
    parent = await research(client)
    research_steps = [step.step_number for step in parent.steps if step.stage == "research"]
    for at, calls in [(research_steps[-1], 8), (research_steps[-1] + 2, 1)]:
        before = model.count
        fork = await client.wait((await client.fork(parent.run_id, at=at)).run_id)
        assert (fork.status, model.count - before) == ("completed", calls)
        assert len(fork.citations) == 3


async def test_a_follow_up_plans_again_with_what_was_found(client, model, island):
    model.respond(researcher(QUESTIONS[:1]))
    parent = await research(client)
    model.reset()
    model.respond(researcher(QUESTIONS[2:]))
    fork = await client.fork(parent.run_id, message="And the birds?")
    fork = await client.wait(fork.run_id)
    assert "lit in 1871" in model.requests[0].text
    assert all(request.text.count("And the birds?") == 1 for request in model.requests)
    assert "puffins" in fork.final_answer


async def test_failed_research_resumes_and_repeats_no_recorded_call(client, model, web, island):
    usual = researcher(QUESTIONS)
    model.respond(lambda r: fail(401, "Bad key") if stage_of(r) == "synthesize" else usual(r))
    run = await research(client)
    assert run.status == "failed"
    model.reset()
    model.respond(usual)
    await client.resume(run.run_id)
    assert (await client.wait(run.run_id)).status == "completed"
    assert ([stage_of(request) for request in model.requests], len(web.searches)) == (
        ["synthesize"],
        3,
    )


async def test_a_report_written_at_a_limit_is_written_again_for_a_message(client, model, island):
    usual = researcher(QUESTIONS[:1])
    model.respond(lambda r: [asyncio.Event()] if stage_of(r) == "reflect" else usual(r))
    parent = await research(client, deadline=6)
    assert (parent.status, parent.steps[-1].stage) == ("over_budget", "verify")
    model.respond(usual)
    model.requests.clear()

    fork = await client.fork(parent.run_id, message="In French", deadline=None)
    await client.wait(fork.run_id)

    [writer] = [request for request in model.requests if stage_of(request) == "synthesize"]
    assert "In French" in writer.text


async def test_a_short_tool_timeout_does_not_keep_research_planning(client, model, island):
    model.respond(researcher(QUESTIONS[:1]))
    run = await research(client, tool_timeout=1e-9)
    assert [step.status for step in run.steps if step.stage == "plan"] == ["completed"]


async def test_a_note_that_cites_nothing_leaves_its_question_unanswered(client, model, island):
    usual = researcher([QUESTIONS[0], sauna := "Has the ferry a sauna?"])
    model.respond(
        lambda r: "No word of one." if r.results and question_of(r) == sauna else usual(r)
    )
    assert sauna in (await research(client)).final_answer.partition("## Not answered")[2]


def test_a_recalled_note_is_renumbered_in_every_form_of_citation():
    note = "A [1-3]. B 【2】. C [Source 3, 9]. D [2#7]."
    assert renumber(note, {1: 4, 2: 5, 3: 1}) == "A [4][5][1]. B [5]. C [1]. D [5#7]."
