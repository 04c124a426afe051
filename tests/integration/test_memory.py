import asyncio
import os
import sys
from uuid import uuid4

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks.recall import new_runs
from perdure.documents.embeddings import Embeddings
from perdure.settings import Settings
from perdure.store.memory import Embedding, Memory


class Research:
    """Remembers and recalls goals as a research run does."""

    def __init__(self, database, embeddings):
        self.database, self.embeddings, self.memory = database, embeddings, Memory(database)

    async def remember(self, goal, questions=(), documents=(), embedding=None):
        [run] = await new_runs(self.database, 1)
        embedding = embedding or await self.embeddings.embed(goal)
        for _ in range(2):  # As an activity that is retried would.
            await self.memory.remember(run, goal, list(questions), list(documents), embedding)
        return run

    async def recall(self, goal, documents=(), embedding=None, exclude=None):
        embedding = embedding or await self.embeddings.embed(goal)
        return await self.memory.recall(
            goal, documents=list(documents), embedding=embedding, exclude=exclude or uuid4()
        )


@pytest.fixture(scope="module")
def embeddings():
    return Embeddings(Settings(), patience=120)


@pytest.fixture
async def research(database, embeddings):
    await database.pool.execute("DELETE FROM memories")
    yield Research(database, embeddings)
    await database.pool.execute("DELETE FROM runs WHERE goal = ''")


@pytest.mark.parametrize("documents", [[], ["a"]])
async def test_a_topic_reworded_with_no_word_in_common_is_recalled(research, documents):
    run = await research.remember("What causes heart attacks?", documents=documents)
    await research.remember("What causes earthquakes?", documents=documents)
    assert await research.recall("Myocardial infarction risk factors", documents) == [run]


@pytest.mark.parametrize(
    ("earlier", "related", "unrelated"),
    [
        (
            "What is the history of Austria?",
            "Austrian history",
            "What is the history of Australia?",
        ),
        ("Wie funktionieren Wärmepumpen?", "Vorteile einer Wärmepumpe", "Wie funktionieren Uhren?"),
        ("Какова история шахмат?", "Расскажи о шахматах", "Какова история космонавтики?"),
        ("量子计算的发展历史", "请介绍一下量子计算", "中国茶叶的发展历史"),
    ],
)
async def test_in_any_language_a_shared_subject_recalls_and_a_shared_template_does_not(
    research, earlier, related, unrelated
):
    run = await research.remember(earlier)
    assert await research.recall(related) == [run]
    assert await research.recall(unrelated) == []


async def test_a_goal_of_one_word_recalls_its_synonym_and_not_others_of_its_kind(research):
    run = await research.remember("cars")
    for goal in ("jazz", "Japan"):
        await research.remember(goal)
    assert await research.recall("automobiles") == [run]
    assert await research.recall("chess") == await research.recall("China") == []


async def test_the_closest_run_comes_first_and_a_sub_question_counts(research):
    exact = await research.remember("Lithium mining in Chile")
    wider = await research.remember("Battery supply chains", ["Where is lithium mining in Chile?"])
    assert await research.recall("Lithium mining in Chile") == [exact, wider]
    assert await research.recall("Lithium mining in Chile", exclude=exact) == [wider]


async def test_a_run_over_documents_is_recalled_only_by_runs_that_have_them_all(research):
    run = await research.remember("Our merger plans", documents=["b", "a"])
    assert await research.recall("Our merger plans") == []
    assert await research.recall("Our merger plans", ["a", "c"]) == []
    assert await research.recall("Our merger plans", ["c", "a", "b"]) == [run]


async def test_a_deleted_run_is_forgotten_even_if_it_is_remembered_late(research, database):
    run = await research.remember("Tides")
    await database.pool.execute("DELETE FROM runs WHERE id = $1", run)
    await research.memory.remember(run, "Tides", [], [], None)
    assert await research.recall("Tides") == []
    assert await database.pool.fetchval("SELECT count(*) FROM memory_terms") == 0


async def test_vectors_of_any_width_work_and_those_of_different_models_are_never_compared(research):
    models = [Embedding(name, [1.0] * width) for name, width in (("a", 768), ("b", 768), ("c", 64))]
    runs = [await research.remember("Tides", embedding=embedding) for embedding in models]
    for run, embedding in zip(runs, models, strict=True):
        assert await research.recall("Ebb and flow", embedding=embedding) == [run]


async def test_none_switches_meaning_off_and_is_no_problem():
    embeddings = Embeddings(Settings(embedding_model="none"))
    assert await embeddings.embed("Tides") is None
    assert embeddings.problem is None


async def test_an_unknown_model_is_named_with_its_setting(tmp_path):
    embeddings = Embeddings(Settings(embedding_model="no/such-model", cache=tmp_path))
    assert await embeddings.embed("Tides") is None
    assert "no/such-model" in embeddings.problem
    assert "PERDURE_EMBEDDING_MODEL" in embeddings.problem


@pytest.fixture
async def silent_hub():
    """A model hub that takes requests and never answers."""
    requests = []

    async def hang(request):
        requests.append(request.path)
        await asyncio.Event().wait()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", hang)
    async with TestServer(app) as server:
        yield str(server.make_url("")), requests


async def embed_in_a_new_process(hub, cache, patience):
    script = (
        "import asyncio; from perdure.settings import Settings;"
        "from perdure.documents.embeddings import Embeddings;"
        f"e = Embeddings(Settings(_env_file=None), patience={patience});"
        "print([bool(asyncio.run(e.embed('Tides'))) for _ in range(2)], e.problem)"
    )
    env = os.environ | {"HF_ENDPOINT": hub, "PERDURE_CACHE": str(cache), "NO_PROXY": "127.0.0.1"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, env=env, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode()


async def test_a_download_that_hangs_is_waited_for_once_and_holds_no_process(silent_hub, tmp_path):
    hub, _ = silent_hub
    for patience in (2, 86_400):
        said = await embed_in_a_new_process(hub, tmp_path, patience)
        assert said.startswith("[False, False] Recall used keywords alone")


async def test_a_cached_model_needs_no_network(silent_hub, embeddings):
    hub, requests = silent_hub
    assert await embeddings.embed("Tides")
    assert await embed_in_a_new_process(hub, Settings().cache, 120) == "[True, True] None\n"
    assert requests == []
