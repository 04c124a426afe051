"""How well the local citation check tells support from its absence.

    python -m benchmarks.support DATA [--wice FILE] [--refit]

DATA holds `wice.dev.jsonl` (claim, evidence, label) and `xquad/<language>/*.md`.
"""

import argparse
import json
import random
import re
import time
import zlib
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from perdure.citations import support
from perdure.citations.lookup import Lookup, joined
from perdure.citations.report import check_report
from perdure.citations.sentences import sentences
from perdure.contracts import SourceText

NEGATED = {
    "en": (" was ", " was not "),
    "de": (" ist ", " ist nicht "),
    "ru": (" был", " не был"),
    "zh": ("是", "不是"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--wice", type=Path, help="another WiCE file, to measure as a whole")
    parser.add_argument("--refit", action="store_true", help="print weights, from the tuning half")
    options = parser.parse_args()
    tuning, held_out = halves(options.data / "wice.dev.jsonl")
    if options.refit:
        print(json.dumps(refit(tuning), indent=4))
        return
    separation("WiCE, tuning half", tuning)
    separation("WiCE, held-out half", held_out)
    if options.wice:
        separation(options.wice.name, [pair for half in halves(options.wice) for pair in half])
    for language in NEGATED:
        strictness(language, sorted((options.data / "xquad" / language).glob("*.md")))
    speed(sorted((options.data / "xquad" / "en").glob("*.md")))


Pair = tuple[str, list[str], bool]


def halves(path: Path) -> tuple[list[Pair], list[Pair]]:
    """Each claim with the evidence that the check picks for it, split by claim."""
    both: tuple[list[Pair], list[Pair]] = [], []
    with path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            claim = row["claim"]
            passages = Lookup({1: "\n".join(row["evidence"])}, [claim]).evidence(claim, [1])
            pair = claim, joined(passages), row["label"] == "supported"
            both[zlib.crc32(claim.encode()) % 2].append(pair)
    return both


def refit(pairs: list[Pair]) -> dict[str, float]:
    """Logistic regression by Newton's method, with a ridge on all but the bias."""
    rows = [support.features(claim, evidence) for claim, evidence, _ in pairs]
    x = np.array([list(row.values()) for row in rows], dtype=float)
    y = np.array([label for *_, label in pairs])
    weights, ridge = np.zeros(x.shape[1]), np.diag([name != "bias" for name in rows[0]])
    for _ in range(25):
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= np.linalg.solve(x.T * p * (1 - p) @ x + ridge, x.T @ (p - y) + ridge @ weights)
    return dict(zip(rows[0], weights.round(2).tolist(), strict=True))


def separation(name: str, pairs: list[Pair]) -> None:
    scores = np.array([support.score(claim, evidence) for claim, evidence, _ in pairs])
    true = np.array([label for *_, label in pairs])
    auc = (1 + np.sign(scores[true][:, None] - scores[~true]).mean()) / 2
    passed = scores >= support.SUPPORTED
    print(
        f"{name}: ROC AUC {auc:.3f} on {len(pairs)} pairs; passes {passed[true].mean():.0%} "
        f"of the supported and {passed[~true].mean():.0%} of the rest"
    )


def strictness(language: str, articles: list[Path]) -> None:
    """Cites each sentence of each article: as it is, with one digit changed, and negated."""
    chance = random.Random(0)
    doubted = {"unchanged": [], "number changed": [], "negated": []}
    plain, negated = NEGATED[language]
    for article in articles:
        text = article.read_text("utf-8")
        for sentence in prose(text):
            variants = {"unchanged": sentence}
            if digits := list(re.finditer(r"\d", sentence)):
                digit = chance.choice(digits)
                other = (int(digit[0]) + chance.randint(1, 9)) % 10
                variants["number changed"] = (
                    f"{sentence[: digit.start()]}{other}{sentence[digit.end() :]}"
                )
            if plain in sentence:
                variants["negated"] = sentence.replace(plain, negated, 1)
            for kind, variant in variants.items():
                check = check_report(cite(variant, 1), {1: source(1, text)})
                doubted[kind].append(bool(check.doubts))
    shares = (f"{kind} {np.mean(flags):.1%} of {len(flags)}" for kind, flags in doubted.items())
    print(f"XQuAD {language}, doubted: {', '.join(shares)}")


def speed(articles: list[Path]) -> None:
    texts = [article.read_text("utf-8") for article in articles]
    claims = [sentence for text in texts for sentence in prose(text)][:100]
    report = "\n\n".join(cite(claim, n) for n, claim in enumerate(claims, 1))
    for size in (16_000, 1_000_000):
        pages = (texts[n % len(texts)] for n in range(100))
        sources = {n: source(n, (t * (size // len(t) + 1))[:size]) for n, t in enumerate(pages, 1)}
        started = time.perf_counter()
        check_report(report, sources).finish()
        seconds = time.perf_counter() - started
        print(f"100 sentences on 100 sources of {size:,} characters: {seconds:.1f} s")


def prose(article: str) -> list[str]:
    return [part.strip() for part in sentences(article) if len(part) > 20 and part[0] != "#"]


def cite(sentence: str, n: int) -> str:
    return f"{sentence} [{n}]"


def source(n: int, text: str) -> SourceText:
    return SourceText(n=n, title="Article", url="a.md", retrieved_at=datetime.now(UTC), text=text)


if __name__ == "__main__":
    main()
