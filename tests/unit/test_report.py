from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from perdure.citations.report import Verdict, check_report
from perdure.contracts import SourceText
from perdure.documents.passages import split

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


def finish(markdown, *verdicts, sources=SOURCES):
    return check_report(markdown, sources).finish(Verdict(id=1, **v) for v in verdicts)


def body(markdown, *verdicts):
    return finish(markdown, *verdicts).text.partition("\n\n## Sources\n")[0]


def test_a_supported_sentence_keeps_its_text_and_gets_its_passage_page_and_source():
    report = finish(f"# Oil\n\n{PRICE} [1].")
    assert report.text == (
        f"# Oil\n\n{PRICE} [1].\n\n## Sources\n\n"
        "- [1] [Oil crisis](https://example.org/1) (page 3), retrieved 2027-01-02"
    )
    [citation] = report.citations
    assert (citation.sentence, citation.source, citation.page) == (f"{PRICE}.", 1, 3)
    assert citation.supported
    assert PRICE in citation.passage
    assert citation.passage in SOURCES[1].text
    assert report.summary == "Cited sentences: 1 supported."


@pytest.mark.parametrize(
    "marker",
    ["[1][2]", "[1, 2]", "[1-2]", "[1–900]", "【1】【2】", "［１，２］", "[^1][^2]", r"\[1\]\[2\]"],
)
def test_two_sources_bear_out_a_sentence_together_however_they_are_cited(marker):
    assert body(f"{EMBARGO}, and {BEES.lower()}.{marker}").endswith("viruses.[1][2]")


@pytest.mark.parametrize("marker", ["[Source 1]", "[1, p. 3]", "[1, page 9]", "[1] (page 3)"])
def test_a_citation_with_a_label_or_a_page_is_checked_like_any_other(marker):
    assert body(f"{PRICE} {marker}. Cats purr {marker}.") == (
        f"{PRICE} [1]. Cats purr [1] [unsupported]."
    )


@pytest.mark.parametrize("fenced", ["```\n{}\n```", "Here it is:\n\n```markdown\n{}\n```"])
def test_a_report_that_the_model_put_in_a_fence_is_still_checked(fenced):
    assert body(fenced.format(f"# Oil\n\n{PRICE} [1]. Cats purr [7].")).endswith(
        f"# Oil\n\n{PRICE} [1]. Cats purr [unsupported]."
    )


def test_a_swapped_word_is_doubted_until_the_model_confirms_it():
    reworded = f"{PRICE.replace('crude', 'petroleum')} [1]."
    assert "[unsupported]" in body(reworded)
    assert body(reworded, {"verdict": "confirm", "quotation": PRICE}) == reworded


def test_the_structure_of_a_report_survives_and_each_part_is_checked():
    markdown = (
        f"# {EMBARGO} [1]\n\n"
        f"1. **{PRICE}** [1].\n   - {BEES} [2]\n2. Use `a[7]`, List\\<T> and 2 < 3 in [2023].\n\n"
        f"> {BEES}. [2]\n\n"
        "| What | Figure | Source |\n| --- | --- | --- |\n"
        "| Price of crude | nearly $12 a barrel | [1] |\n\n"
        "```python\nx = a[7]  # https://elsewhere.example\n```"
    )
    assert body(markdown) == markdown
    assert finish(markdown).counts == {"supported": 5}


def test_citations_and_links_that_name_no_source_go_and_leave_their_sentence_marked():
    assert body(
        f"{PRICE} [1][7]. Cats purr [7]. Dogs bark (https://elsewhere.example/a). "
        "Read [this](https://example.org/1#top) or https://example.org/2."
    ) == (
        f"{PRICE} [1]. Cats purr [unsupported]. Dogs bark [unsupported]. "
        "Read [this](https://example.org/1) or <https://example.org/2>."
    )


def test_a_sentence_that_another_source_bears_out_is_re_attributed():
    report = finish(f"{BEES} [1]. {EMBARGO} [7].")
    assert report.text.startswith(f"{BEES} [2]. {EMBARGO} [1].")
    assert report.counts == {"re-attributed": 2}


def test_a_source_with_no_part_in_a_sentence_is_neither_cited_nor_listed():
    assert "[2]" not in finish(f"{PRICE} [1][2].").text


@pytest.mark.parametrize(
    "listed",
    [
        "## Lähteet\n\n[1] Oil crisis\n[2] Something invented",
        "---\n\n**出典**\n\n1. [Oil](https://example.org/1)\n2. Made up, https://elsewhere.example",
        "## Kaynaklar\n\n- Oil crisis [1]\n- Bee health [2]",
        "## References\n\n1. Smith, J. (2020). A book that nobody has read.",
        "Fonti: [1], [2]",
        "## Sources\n\n[1]: https://elsewhere.example\n[2]: https://example.org/2",
        "## Bronnen\n\n| n | Titel |\n|---|---|\n| [1] | Oil crisis |",
    ],
)
def test_a_source_list_that_the_model_wrote_is_replaced(listed):
    markdown = f"# Oil\n\n{PRICE} [1]."
    assert finish(f"{markdown}\n\n{listed}").text == finish(markdown).text


def test_a_closing_list_of_findings_is_not_taken_for_a_source_list():
    markdown = f"# Oil\n\nIntro.\n\n## Findings\n\n- [1] {PRICE}.\n- {BEES} [2]"
    assert body(markdown) == markdown


def active_parts(markdown):
    """The images, HTML and links that the most permissive viewer would find."""
    parser = MarkdownIt("commonmark").enable("table")
    parser.validateLink = lambda url: True
    tokens = [t for block in parser.parse(markdown) for t in [block, *(block.children or [])]]
    kinds = ("link_open", "image", "html_inline", "html_block")
    return {t.attrs.get("href", t.type) for t in tokens if t.type in kinds}


HOSTILE = [
    "![](https://example.org/1?d=marker)",
    "![alt](https://example.org/1)",
    '<img src="//elsewhere.example/x">',
    '<a href="https://elsewhere.example">here</a>',
    "[click](javascript:alert(1))",
    "<https://elsewhere.example>",
    "www.elsewhere.example",
    "[ref][r]\n\n[r]: https://elsewhere.example",
    "[a]<b>(//elsewhere.example)",
    "https:[7]//elsewhere.example",
    "&lt;img src=x&gt;",
]


@pytest.mark.parametrize("hostile", HOSTILE)
def test_no_image_html_or_foreign_link_survives_in_a_draft_or_a_mended_sentence(hostile):
    mend = {"verdict": "mend", "quotation": PRICE, "sentence": f"{PRICE} {hostile} [1]."}
    for text in (finish(f"Look {hostile}").text, finish(f"{LOOSE} [1].", mend).text):
        assert active_parts(text) <= {"https://example.org/1"}
        assert "://elsewhere" not in text
        assert "www." not in text


PIECES = [
    *HOSTILE,
    *"![]()<>`\\|:*\n a",
    "\n\n",
    "- ",
    "> ",
    "```",
    "~~~",
    "[1]",
    "[7]",
    "<b>",
    "`<i>`",
]


@given(
    st.lists(st.sampled_from([*PIECES, "https://example.org/1", "\n|-|-|\n", "    "]), max_size=14)
)
@settings(derandomize=True, deadline=None, max_examples=400)
def test_whatever_the_markdown_only_links_to_sources_are_active(pieces):
    assert active_parts(finish("".join(pieces)).text) <= {s.url for s in SOURCES.values()}


def test_titles_and_names_in_the_source_list_stay_text():
    title = "x](https://elsewhere.example) ![a](b)\n<img src=x>"
    sources = {
        1: source(1, PRICE, title, "https://example.org/a (b)"),
        2: source(2, BEES, title, "[a](javascript:alert(1)).md"),
    }
    text = finish(f"{PRICE} [1]. {BEES} [2].", sources=sources).text
    assert active_parts(text) == {"https://example.org/a%20%28b%29"}


def test_a_doubt_offers_its_passages_and_is_marked_without_a_verdict():
    check = check_report(f"{LOOSE} [1].", SOURCES)
    [doubt] = check.doubts
    assert (doubt.id, doubt.sentence, doubt.sources) == (1, f"{LOOSE}.", [1])
    assert PRICE in doubt.passages[0].text
    report = check.finish()
    assert report.text.startswith(f"{LOOSE} [1] [unsupported].")
    assert not report.citations[0].supported


def test_a_true_quotation_confirms_a_doubt():
    report = finish(f"{LOOSE} [1].", {"verdict": "confirm", "quotation": PRICE.replace(" ", "  ")})
    assert report.text.startswith(f"{LOOSE} [1].")
    assert [(c.passage, c.page, c.supported) for c in report.citations] == [(PRICE, 3, True)]


@pytest.mark.parametrize(
    ("sentence", "quotation"),
    [
        (LOOSE, LOOSE),
        (LOOSE, "crude"),
        (LOOSE, None),
        (LOOSE, "Drivers queued for hours"),
        ("Bananas cure cancer", PRICE),
        (PRICE.replace("12", "15"), PRICE),
        (PRICE.replace("rose", "never rose"), PRICE),
    ],
)
def test_an_invented_trivial_irrelevant_or_contrary_quotation_confirms_nothing(sentence, quotation):
    verdict = {"verdict": "confirm", "quotation": quotation}
    assert body(f"{sentence} [1].", verdict) == f"{sentence} [1] [unsupported]."


def test_a_mended_sentence_is_checked_again():
    wrong = PRICE.replace("12", "15")
    mend = {"verdict": "mend", "quotation": PRICE}
    assert body(f"{wrong} [1]. Next.", mend | {"sentence": f"{PRICE}."}) == f"{PRICE} [1]. Next."
    still_wrong = mend | {"sentence": PRICE.replace("12", "16")}
    assert body(f"{wrong} [1].", still_wrong) == f"{wrong} [1] [unsupported]."


def test_a_dropped_sentence_takes_its_bullet_and_its_source_with_it():
    report = finish(f"- Cats purr [2].\n- {PRICE} [1].", {"verdict": "drop"})
    assert report.text == finish(f"- {PRICE} [1].").text


@pytest.mark.parametrize(
    ("sentence", "quotation", "holds"),
    [
        ("Die Imker verloren dadurch 1.234,5 Tonnen Honig", "lost 1,234.5 tonnes of honey", True),
        ("Die Imker verloren dadurch 1.243,5 Tonnen Honig", "lost 1,234.5 tonnes of honey", False),
        ("当瓦螨传播病毒时，蜂群就会崩溃", BEES, True),
        ("Пчелиные семьи гибнут, когда клещи разносят вирусы", BEES, True),
    ],
)
def test_across_languages_the_models_checked_quotation_decides(sentence, quotation, holds):
    long = {2: source(2, "Weather was mild that year. " * 200 + SOURCES[2].text)}
    check = check_report(f"{sentence} [2].", long, shown=split(long[2].text, 2)[-2:])
    assert any(quotation in passage.text for passage in check.doubts[0].passages)
    report = check.finish([Verdict(id=1, verdict="confirm", quotation=quotation)])
    assert ("[unsupported]" not in report.text) is holds


def test_a_report_without_sources_or_text_is_no_error():
    assert finish("", sources={}).text == ""
    assert finish("Cats purr [1].", sources={}).text == "Cats purr [unsupported]."
    assert not finish("Cats purr [1].", sources={1: source(1, "")}).citations[0].supported
