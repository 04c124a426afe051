"""How often the citation check marks true claims, and lets false ones through.

    python -m benchmarks.citations INDEX SOURCES [DRAFT ...] [--out FOLDER]

INDEX is a JSON file beside the drafts. For each draft it gives the `goal`, the `sources` (each
`[n]`'s file under SOURCES), and `false`: words that pick out its false claims, or "all". The judge
is the model at OPENAI_BASE_URL, and is not told which those are. The writer's passages are not
known here, so the check must also find the evidence in the whole sources.
"""

import argparse
import asyncio
import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from perdure.activities.model import Model
from perdure.activities.prompting import prompt
from perdure.citations.check import LOOKS, Check
from perdure.citations.judge import GIVE_VERDICTS, Batch, Judgement
from perdure.citations.report import Report
from perdure.contracts import SourceText
from perdure.documents.readers import read
from perdure.messages.conversation import Message, Prompt
from perdure.settings import Settings

_ROOM = 200_000  # Characters.
_UNTOUCHED = ("quoted", "confirmed", "computed")


def load(n: int, file: Path) -> SourceText:
    found = read(file.read_bytes(), name=file.name)
    return SourceText(
        n=n, title=found.title, url=file.name, retrieved_at=datetime.now(UTC), text=found.text
    )


async def judge(model: Model, batch: Batch, spent: Counter[str]) -> list[Judgement]:
    messages = [Message("system", prompt("verify")), Message("user", batch.prompt(_ROOM))]
    asked = Prompt(messages, [GIVE_VERDICTS], must_call=True)
    reply = await model.complete(await model.default_name(), asked)
    spent.update(calls=1, tokens=reply.usage.tokens)
    return batch.judgements(reply.message)


async def check(
    model: Model, draft: Path, job: dict[str, Any], folder: Path, out: Path | None
) -> None:
    sources = {int(n): load(int(n), folder / name) for n, name in job["sources"].items()}
    checking = Check(draft.read_text("utf-8"), sources, goal=job["goal"])
    spent: Counter[str] = Counter()
    heard = []
    for _ in range(LOOKS):
        answers = await asyncio.gather(*(judge(model, b, spent) for b in checking.batches(_ROOM)))
        heard.append([judgement for answer in answers for judgement in answer])
        checking.hear(heard[-1])
    report = checking.finish()
    print(f"{draft.name}: {spent['calls']} calls, {spent['tokens']:,} tokens. {report.summary}")
    score(report, job.get("false", []), checking.claims)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / draft.name).write_text(report.text, "utf-8")
        verdicts = [[j.model_dump(exclude_defaults=True) for j in look] for look in heard]
        (out / f"{draft.stem}.json").write_text(json.dumps(verdicts, indent=1), "utf-8")


def score(report: Report, false: list[str] | str, claims: list[str]) -> None:
    """A false claim that the judge took for no claim counts as let through."""
    planted = [claim for claim in claims if false == "all" or any(w in claim for w in false)]
    touched = {r.original: r for r in report.rulings if r.outcome not in _UNTOUCHED}
    true = [ruling for ruling in report.rulings if ruling.original not in planted]
    accused = [ruling for ruling in true if ruling.original in touched]
    missed = [c for c in planted if c not in touched or touched[c].outcome == "re-cited"]
    print(f"  true claims marked or changed: {len(accused)} of {len(true)}")
    for ruling in accused:
        print(f"    {ruling.outcome}: {ruling.original} ({ruling.finding.reason})")
    print(f"  true claims given a further citation: {sum(bool(r.added) for r in true)}")
    print(
        f"  false claims marked, corrected or removed: {len(planted) - len(missed)} of {len(planted)}"
    )
    for claim in missed:
        print(f"    let through: {claim}")


async def measure(index: Path, folder: Path, names: list[str], out: Path | None) -> None:
    jobs = json.loads(index.read_bytes())
    async with Model(Settings()) as model:
        await asyncio.gather(
            *(check(model, index.parent / name, jobs[name], folder, out) for name in names or jobs)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("drafts", nargs="*")
    parser.add_argument("--out", type=Path, help="for the checked reports and the verdicts")
    options = parser.parse_args()
    asyncio.run(measure(options.index, options.sources, options.drafts, options.out))


if __name__ == "__main__":
    main()
