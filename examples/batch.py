"""Research a file of topics, one a line. Kill it and run it again: nothing is paid for twice."""

import asyncio
import sys
from hashlib import sha256
from pathlib import Path

from perdure import Client


async def write_report(client: Client, topic: str, folder: Path) -> None:
    # The same id and request again returns that run, finished or not.
    run_id = f"batch-{sha256(topic.encode()).hexdigest()[:12]}"
    run = await client.run(topic, kind="research", run_id=run_id, max_tokens=200_000)
    if run.final_answer:
        (folder / f"{run_id}.md").write_text(run.final_answer, "utf-8")
    print(run_id, run.status, topic, run.error or "", sep="\t")


async def main(topics: set[str], folder: Path) -> None:
    async with Client() as client:
        await asyncio.gather(*(write_report(client, topic, folder) for topic in topics))


if __name__ == "__main__":
    file = Path(sys.argv[1])
    asyncio.run(main(set(filter(str.strip, file.read_text("utf-8").splitlines())), file.parent))
