"""How often the evidence digest holds the answer to an XQuAD question.

    python -m benchmarks.digest XQUAD

XQUAD holds, for each language, a folder of articles (`en/`) and `questions.en.jsonl`, whose lines
have a `question`, its `answer` and its `document`. All of a language's articles are searched for
each question, through the index in Postgres, as `search_documents` does.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from perdure.activities.tools.documents import CHARS
from perdure.contracts import Document, Source
from perdure.documents.digest import LEADERS, Digest, digest
from perdure.documents.embeddings import Embeddings
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.store.database import open_database
from perdure.store.documents import Documents


def scratch_settings(home: str) -> Settings:
    """Embedded servers of our own, whatever the environment names."""
    return Settings(home=Path(home), database_url=None, temporal_address=None)


async def digest_for(
    question: str, documents: Documents, added: list[Document], embeddings: Embeddings
) -> Digest:
    """As research makes it with no model. A passage's `source` is its place in `added`."""
    passages = await documents.search([document.id for document in added], question, CHARS)
    sources = {
        n: Source(n=n, title=d.name, url=d.name, retrieved_at=d.created_at, warnings=d.warnings)
        for n, d in enumerate(added)
        if any(passage.source == n for passage in passages)
    }
    closeness = await embeddings.closeness(question, [p.in_context for p in passages[:LEADERS]])
    return digest(question, passages, sources, "no model is configured", closeness)


async def measure(
    documents: Documents, embeddings: Embeddings, folder: Path, cases: list[dict[str, str]]
) -> None:
    added = await documents.add_paths([folder])
    held = doubted = noticed = 0
    for case in cases:
        text = (await digest_for(case["question"], documents, added, embeddings)).text
        held += case["answer"] in text
        doubted += "Nothing matches" in text
    for case in (sample := cases[::5]):
        others = [document for document in added if document.name != Path(case["document"]).name]
        text = (await digest_for(case["question"], documents, others, embeddings)).text
        noticed += "These passages best match" not in text
    print(
        f"{folder.name}: {held} of {len(cases)} answers ({held / len(cases):.1%}) from "
        f"{len(added)} articles. It says that nothing matches well for {doubted / len(cases):.0%}, "
        f"and for {noticed / len(sample):.0%} of {len(sample)} whose article is taken away."
    )


async def main(cases: dict[Path, list[dict[str, str]]]) -> None:
    with tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home:
        async with (
            open_stack(scratch_settings(home), temporal=False) as stack,
            open_database(stack.database_url) as database,
        ):
            embeddings = Embeddings(scratch_settings(home), patience=600)
            documents = Documents(database, embeddings=embeddings)
            for folder, questions in cases.items():
                await measure(documents, embeddings, folder, questions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("xquad", type=Path)
    xquad = parser.parse_args().xquad
    cases = {
        xquad / file.name.split(".")[1]: list(map(json.loads, file.read_bytes().splitlines()))
        for file in sorted(xquad.glob("questions.*.jsonl"))
    }
    if not cases:
        parser.error(f"{xquad} holds no questions.<language>.jsonl")
    asyncio.run(main(cases))
