"""How often the evidence digest holds the answer to an XQuAD question.

    python -m benchmarks.digest XQUAD

XQUAD holds, for each language, a folder of articles (`en/`) and `questions.en.jsonl`, whose lines
have a `question` and its `answer`. All of a language's articles are searched for each question,
through the index in Postgres, as `search_documents` does.
"""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path

from perdure.activities.tools.search_documents import CHARS
from perdure.contracts import Document, Source
from perdure.documents.digest import digest
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.store.database import open_database
from perdure.store.documents import Documents


def scratch_settings(home: str) -> Settings:
    """Embedded servers of our own, whatever the environment names."""
    return Settings(home=Path(home), database_url=None, temporal_address=None)


async def digest_for(question: str, documents: Documents, added: list[Document]) -> str:
    passages = await documents.search([document.id for document in added], question, CHARS)
    sources = {
        n: Source(n=n, title=added[n].name, url=added[n].name, retrieved_at=added[n].created_at)
        for n in {passage.source for passage in passages}
    }
    return digest(question, passages, sources, "no model is configured").text


async def measure(documents: Documents, folder: Path, cases: list[dict[str, str]]) -> None:
    added = await documents.add_paths([folder])
    held = longest = 0
    started = time.perf_counter()
    for case in cases:
        text = await digest_for(case["question"], documents, added)
        held += case["answer"] in text
        longest = max(longest, len(text))
    each = (time.perf_counter() - started) / len(cases)
    print(
        f"{folder.name}: {held} of {len(cases)} answers ({held / len(cases):.1%}) from "
        f"{len(added)} articles, longest digest {longest:,} characters, {each * 1000:.0f} ms each"
    )


async def main(cases: dict[Path, list[dict[str, str]]]) -> None:
    with tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home:
        async with (
            open_stack(scratch_settings(home), temporal=False) as stack,
            open_database(stack.database_url) as database,
        ):
            for folder, questions in cases.items():
                await measure(Documents(database), folder, questions)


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
