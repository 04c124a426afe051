"""Running the citation check on a draft, with a judge that is a function."""

from datetime import UTC, datetime

from perdure.citations.check import MAX_PASSES, Check
from perdure.citations.judge import Judgement
from perdure.contracts import SourceText

EMBARGO = "The oil embargo began in October 1973 and ended in March 1974"
PRICE = "The price of crude rose from $3 to nearly $12 a barrel"
BEES = "Honeybee colonies collapse when varroa mites spread viruses"
LOOSE = "Crude became far dearer, reaching nearly $12"


def source(n, text, title="Title", url=None):
    when = datetime(2027, 1, 2, tzinfo=UTC)
    url = url or f"https://example.org/{n}"
    return SourceText(n=n, title=title, url=url, retrieved_at=when, text=text)


SOURCES = {
    1: source(1, f"Contents\f{EMBARGO}.\f{PRICE}. Drivers queued for hours.", "Oil crisis"),
    2: source(2, f"{BEES}. Keepers lost 1,234.5 tonnes of honey.", "Bee health"),
}


def says(verdict, *quotes, passage="1", **fields):
    """A judge that gives every claim this verdict. A quote is a text, or a passage and a text."""
    pairs = [quote if isinstance(quote, tuple) else (passage, quote) for quote in quotes]
    quoted = [{"passage": label, "text": text} for label, text in pairs]
    return lambda batch: [
        Judgement(id=id, verdict=verdict, quotes=quoted, **fields) for id in batch.ids
    ]


def silent(batch):
    return []


def finish(markdown, judge=silent, *, sources=SOURCES, **options):
    check = Check(markdown, sources, **options)
    for _ in range(MAX_PASSES):
        check.apply_verdicts([j for batch in check.batches(100_000) for j in judge(batch)])
    return check.finish()


def body(markdown, judge=silent, **options):
    text = finish(markdown, judge, **options).text
    return (
        text.rpartition("\n\n## Sources\n\n- [1]")[0].partition("\n\n## Citation check")[0]
        or text.partition("\n\n## Citation check")[0]
    )
