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

from perdure.activities.model import Model
from perdure.activities.prompts import render
from perdure.citations.check import MAX_PASSES, Check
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
    messages = [Message("system", render("verify")), Message("user", batch.prompt(_ROOM))]
    asked = Prompt(messages, [GIVE_VERDICTS], must_call=True)
    reply = await model.complete(await model.default_name(), asked)
    spent.update(calls=1, tokens=reply.usage.tokens)
    return batch.judgements(reply.message)


async def check(model: Model, name: str, checking: Check) -> tuple[Report, list[list[Judgement]]]:
    spent: Counter[str] = Counter()
    looks = []
    for _ in range(MAX_PASSES):
        batches = await asyncio.to_thread(checking.batches, _ROOM)
        answers = await asyncio.gather(*(judge(model, batch, spent) for batch in batches))
        looks.append([judgement for answer in answers for judgement in answer])
        await asyncio.to_thread(checking.apply_verdicts, looks[-1])
    print(f"{name}: {spent['calls']} calls, {spent['tokens']:,} tokens")
    return checking.finish(), looks


async def check_all(checks: dict[str, Check]) -> list[tuple[Report, list[list[Judgement]]]]:
    async with Model(Settings()) as model:
        return await asyncio.gather(*(check(model, name, c) for name, c in checks.items()))


def score(report: Report, false: list[str] | str, claims: list[str]) -> None:
    """A false claim that the judge took for no claim counts as let through."""
    planted = [claim for claim in claims if false == "all" or any(w in claim for w in false)]
    touched = {r.original: r for r in report.claims if r.outcome not in _UNTOUCHED}
    true = [checked for checked in report.claims if checked.original not in planted]
    accused = [checked for checked in true if checked.original in touched]
    missed = [c for c in planted if c not in touched or touched[c].outcome == "re-cited"]
    print(f"  true claims marked or changed: {len(accused)} of {len(true)}")
    for checked in accused:
        print(f"    {checked.outcome}: {checked.original} ({checked.finding.reason})")
    print(f"  true claims given a further citation: {sum(bool(r.added) for r in true)}")
    print(f"  false claims marked or changed: {len(planted) - len(missed)} of {len(planted)}")
    for claim in missed:
        print(f"    let through: {claim}")


def measure(index: Path, folder: Path, names: list[str], out: Path | None) -> None:
    jobs, checks = json.loads(index.read_bytes()), {}
    for name in names or jobs:
        sources = {int(n): load(int(n), folder / file) for n, file in jobs[name]["sources"].items()}
        draft = (index.parent / name).read_text("utf-8")
        checks[name] = Check(draft, sources, goal=jobs[name]["goal"])
    for name, (report, looks) in zip(checks, asyncio.run(check_all(checks)), strict=True):
        print(f"{name}. {report.summary}")
        score(report, jobs[name]["false"], checks[name].claims)
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(report.text, "utf-8")
            lines = (
                json.dumps({"look": n, **j.model_dump(exclude_defaults=True)}, ensure_ascii=False)
                for n, look in enumerate(looks, 1)
                for j in look
            )
            (out / name).with_suffix(".jsonl").write_text("\n".join(lines) + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("drafts", nargs="*")
    parser.add_argument("--out", type=Path, help="for the checked reports and the verdicts")
    options = parser.parse_args()
    measure(options.index, options.sources, options.drafts, options.out)


if __name__ == "__main__":
    main()
