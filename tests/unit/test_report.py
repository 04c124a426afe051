"""How a draft is cleaned, and how the checked report reads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from perdure.citations.sentences import sentences
from perdure.markdown import to_html
from tests.checking import BEES, EMBARGO, LOOSE, PRICE, SOURCES, body, finish, says, source


def test_a_sources_own_statement_keeps_its_text_and_gets_its_passage_page_and_source():
    report = finish(f"# Oil\n\n{PRICE} [1].")
    assert report.text == (
        f"# Oil\n\n{PRICE} [1].\n\n## Sources\n\n"
        "- [1] [Oil crisis](https://example.org/1) (page 3), retrieved 2027-01-02"
    )
    [citation] = report.citations
    assert (citation.sentence, citation.source, citation.page) == (f"{PRICE}.", 1, 3)
    assert (citation.verdict, citation.supported, citation.passage) == ("quoted", True, f"{PRICE}.")
    assert report.summary == "Claims: 1 quoted."


@pytest.mark.parametrize(
    "marker",
    [
        *["[1][2]", "[1, 2]", "[1-2]", "[1–900]", "【1】【2】", "［１，２］", "[^1][^2]"],
        *[r"\[1\]\[2\]", "[1#0][1#4][2#0]", "[1#0, #4, 2#0]"],
    ],
)
def test_two_sources_bear_out_a_sentence_together_however_they_are_cited(marker):
    judge = says("supported", EMBARGO, ("2", BEES))
    assert body(f"{EMBARGO}, and {BEES.lower()}.{marker}", judge).endswith("viruses.[1][2]")


@pytest.mark.parametrize("marker", ["[Source 1]", "[1, p. 3]", "[1, page 9]", "[1#0] (page 3)"])
def test_a_citation_with_a_label_or_a_page_is_checked_like_any_other(marker):
    assert body(f"{PRICE} {marker}. Cats purr {marker}.") == (
        f"{PRICE} [1]. Cats purr [1] [unchecked]."
    )


@pytest.mark.parametrize("fenced", ["```\n{}\n```", "Here it is:\n\n```markdown\n{}\n```"])
def test_a_report_that_the_model_put_in_a_fence_is_still_checked(fenced):
    assert body(fenced.format(f"# Oil\n\n{PRICE} [1]. Cats purr [7].")).endswith(
        f"# Oil\n\n{PRICE} [1]. Cats purr [unchecked]."
    )


def test_the_structure_of_a_report_survives_and_each_part_is_checked():
    markdown = (
        f"# {EMBARGO} [1]\n\n"
        f"1. **{PRICE}** [1].\n   - {BEES} [2]\n2. Use `a[7]`, List\\<T> and 2 < 3 in [2023]:\n\n"
        f"> {BEES}. [2]\n\n"
        "| What | Figure | Source |\n| --- | --- | --- |\n"
        "| Price of crude | nearly $12 a barrel | [1] |\n\n"
        "```python\nx = a[7]  # https://elsewhere.example\n```"
    )

    def judge(batch):
        return says("supported", PRICE)(batch)[-1:] if "Price of" in batch.claims else []

    assert body(markdown, judge) == markdown
    assert finish(markdown, judge).summary == "Claims: 4 quoted, 1 confirmed."


@pytest.mark.parametrize(
    "text",
    [
        r"Its power is \(P = \frac{\rho g Q H}{\eta}\), and $H = \sqrt[2]{V}$ for $5\%$.",
        r"\[ x[2] = x[1] + 4 \]",
        "The script takes its second argument from argv[2].",
    ],
)
def test_formulas_and_indexes_are_not_citations(text):
    markdown = f"{PRICE} [1].\n\n{text}"
    assert body(markdown, says("no_claim")) == markdown
    html = to_html(markdown, SOURCES, finish(markdown, says("no_claim")).citations)
    assert html.count('class="cite"') == 1
    assert html.count("\\") == text.count("\\")


def test_a_model_that_never_spaces_its_citations_still_cites():
    assert body(f"{PRICE}[1]. {BEES}[2].") == f"{PRICE} [1]. {BEES} [2]."


def test_citations_and_links_that_name_no_source_go_and_the_reader_is_told():
    markdown = (
        f"{PRICE} [1][7]. Dogs bark (https://elsewhere.example/a). "
        "Read [this](https://example.org/1#top) or https://example.org/2."
    )
    assert body(markdown, says("no_claim")) == (
        f"{PRICE} [1]. Dogs bark. Read [this](https://example.org/1) or <https://example.org/2>."
    )
    assert "no source that were taken out: 2." in finish(markdown).text


def test_sources_are_numbered_from_one_in_the_order_of_citation():
    sources = {4: source(4, f"{PRICE}.", "Oil"), 60: source(60, f"{BEES}.", "Bees")}
    report = finish(f"{BEES} [60#0]. {PRICE} [4].", sources=sources | {5: source(5, "Unread")})
    assert report.text.startswith(f"{BEES} [1]. {PRICE} [2].\n\n## Sources\n\n- [1] [Bees]")
    assert [(c.source, c.read_as) for c in report.citations] == [(1, 60), (2, 4)]
    assert report.body == f"{BEES} [60#0]. {PRICE} [4]."


@pytest.mark.parametrize(
    "section",
    [
        "## Sources\n\n- Coal plants\n- Diesel traffic in the inner city",
        "## Sources\n\nMost of the river comes from two glaciers.",
        "## Sources\n\n| Origin | Share |\n| --- | --- |\n| Coal | most |",
    ],
)
def test_a_real_section_that_is_headed_sources_stays(section):
    markdown = f"# Oil\n\n{PRICE} [1].\n\n{section}"
    assert body(markdown, says("no_claim")) == markdown


@pytest.mark.parametrize(
    "listed",
    [
        "## Lähteet\n\n[1] Oil crisis\n[2] Bee health",
        "## Sources\n\n[1] Energy Agency, report on the oil shock\n[2] Bee health, an institute",
        "---\n\n**出典**\n\n1. [Oil](https://example.org/1)\n2. Bees, https://example.org/2",
        "## Kaynaklar\n\n- Oil crisis [1]\n- Bee health [2]",
        "## References\n\n1. Smith, J. (2020). Oil crisis. Example Press.",
        "Fonti: [1], [2]",
        "## Fontes\n\n\\[1\\] Oil crisis\n\\[2\\] Bee health",
        "## Sources\n\n[1]: https://elsewhere.example\n[2]: https://example.org/2",
        "## Bronnen\n\n| n | Titel |\n|---|---|\n| [1] | Oil crisis |",
    ],
)
def test_a_source_list_that_the_model_wrote_is_replaced(listed):
    markdown = f"# Oil\n\n{PRICE} [1]."
    assert finish(f"{markdown}\n\n{listed}").text == finish(markdown).text


def test_a_closing_list_of_findings_is_not_taken_for_a_source_list():
    markdown = f"# Oil\n\nIntro.\n\n## Findings\n\n- [1] {PRICE}.\n- {BEES} [2]"
    assert body(markdown, says("no_claim")).replace(" [unchecked]", "") == markdown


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
    "$a_1 <img src=x>$",
    r"\( [a](//elsewhere.example) \)",
    "$$\n<img src=x>\n- ![a](b) <=a@b.example>\n$$",
    "<video src=x>",
]


@pytest.mark.parametrize("hostile", HOSTILE)
def test_no_image_html_or_foreign_link_survives_in_a_draft_or_a_correction(hostile):
    correct = says("corrected", PRICE, correction=f"{PRICE} {hostile} [1].", reason=hostile)
    for text in (finish(f"Look {hostile}").text, finish(f"{LOOSE} [1].", correct).text):
        assert active_parts(text) <= {"https://example.org/1"}
        assert "://elsewhere" not in text
        assert "www." not in text


PIECES = [
    *HOSTILE,
    *"![]()<>`\\|:*\n a$_",
    r"\(",
    r"\)",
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


def test_each_citation_in_a_table_opens_its_own_row_and_a_marked_row_shows():
    rows = "| Crude | $3 [1] | $12 [1] |\n| Crude oil | $3 [1] | $15 [1] |"
    report = finish(f"| What | From | To |\n|-|-|-|\n{rows}", says("supported", PRICE))
    html = to_html(report.text, [1], report.citations)
    assert [html.count(f'data-citation="{index}"') for index in (0, 1)] == [2, 2]
    assert html.count('<tr class="unsupported">') == 1


def test_a_report_without_sources_or_text_is_no_error():
    assert finish("", sources={}).text == ""
    assert body("Cats purr [1].", sources={}) == "Cats purr [unchecked]."
    assert not finish("Cats purr [1].", sources={1: source(1, "")}).citations[0].supported


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Smith of the U.S. Navy paid $3.50, e.g. in cash [1]. ", "He left."],
        ["It rose.[1][2] ", "It fell. [3] ", "iPods sold!"],
        ['He said "No more." ', "**It ended.** ", "Why?"],
        ["油价上涨了。[1]", "禁运结束了[2]！", "为什么？"],
        ["Es begann am 6. Oktober 1973. ", "Es endete 1974."],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    assert sentences("".join(expected)) == expected


def test_a_cited_source_that_the_judge_did_not_quote_is_not_shown_as_supporting():
    report = finish(f"{LOOSE} [1][2].", says("supported", PRICE))
    assert [(c.verdict, c.supported) for c in report.citations] == [
        ("confirmed", True),
        ("unchecked", False),
    ]
    assert report.text.startswith(f"{LOOSE} [1][2].")
    assert "because another source bore their claim out: 1." in report.text


def test_closing_points_that_open_with_their_citations_are_claims():
    text = body("# Oil\n\nIntro.\n\n## Key points\n\n[1] Oil rose fourfold\n[2] Bees died of mites")
    assert "Oil rose fourfold" in text
    assert "Bees died of mites [unchecked]" in text


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ("## Sources\n\n- Smith (2020), who found bias of 40%.", "who found bias of 40%"),
        ("## Lähteet\n\n[1] Oil crisis\n[2] Something invented", "Something invented"),
        (
            "**出典**\n\n1. [Oil](https://example.org/1)\n2. Made up, https://else.example",
            "Made up",
        ),
        ("## References\n\n1. Smith, J. (2020). A book that nobody has read.", "A book that"),
    ],
)
def test_what_a_models_source_list_said_beyond_naming_sources_is_listed(listed, words):
    markdown = f"# Oil\n\n{PRICE} [1]."
    assert body(f"{markdown}\n\n{listed}") == markdown
    [entry] = [s for s in finish(f"{markdown}\n\n{listed}").text.split("\n") if "Removed" in s]
    assert words in entry


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("If a<b and c=d>e then so.", r"If a\<b and c=d>e then so."),
        ("About 10<sup>6</sup> <b>cells</b>.", "About 10^6 cells."),
        ("It has shape [2, 3] on $[1, 2]$.", None),
        ("Read [this](https://elsewhere.example) now.", "Read this now."),
        ("Call https://elsewhere.example/v1 now.", "Call [address removed] now."),
        ("Call https://api.example/v1 now.", "Call `https://api.example/v1` now."),
        ("| A | B |\n|-|-|\n| x | y | z |", "| A | B |\n| --- | --- |\n| x | y \\| z |"),
        ("| A | B | C |\n| :-- | --: | :-: |\n| x | y | z |", None),
        ("```python\nprint(a [1])\nx = 2 ** 3\n```", None),
        (r"\begin{align} x &= \sqrt[3]{V} \\ y &= 2 \end{align}", None),
        ("So:\n$$\na\n- b\n+ c\n$$\nas shown.", "So:\n\n$$ a - b + c $$\n\nas shown."),
        (r"If \(0<x\), $x<y_1$ and $$[a,b](c)$$.", r"If \(0< x\), $x< y_1$ and $$[a,b] (c)$$."),
    ],
)
def test_cleaning_keeps_what_the_writer_meant(written, shown):
    sources = SOURCES | {3: source(3, "The API is at https://api.example/v1.")}
    assert body(written, says("no_claim"), sources=sources) == (shown or written)


def test_images_and_citations_in_code_are_counted_as_they_go():
    report = finish(
        'See ![a](b) <img src="c">.\n\n```sql\nVACUUM; -- Daily [2#0]\n```', says("no_claim")
    )
    assert report.text.startswith("See.\n\n```sql\nVACUUM; -- Daily\n```")
    assert report.text.endswith("taken out: 3.")


@pytest.mark.parametrize(
    "claim",
    [
        "| Plan | Backups |\n|-|-|\n| Pro | ✓ |",
        "| Event | Note |\n|-|-|\n| Acme went bankrupt in 2020 | |",
        "**Acme is bankrupt.**",
        "# Acme is bankrupt",
        "Intro:\n\n    Acme lost $800 million [2].",
    ],
)
def test_a_claim_reaches_the_judge_whatever_its_form(claim):
    assert "[unsupported]" in body(claim, says("not_found"))


def test_with_no_verdict_a_heading_or_lead_in_is_marked_only_if_it_measures_something():
    for text in ("## Revenue fell 90% in 2022", "Acme lost $900 million, for three reasons:"):
        assert "[unchecked]" in body(text)
    for text in ("## The 5 main risks in 2022", "There are three reasons:", "**Key findings.**"):
        assert body(text) == text


def test_a_new_figure_that_the_judge_took_for_no_claim_is_asked_about_again():
    def judge(batch):
        return says("not_found" if "(second look)" in batch.claims else "no_claim")(batch)

    assert body("The plant makes 900 MW.", judge) == "The plant makes 900 MW [unsupported]."
    for markdown in (f"{PRICE} [1]. So $12 is the figure to watch.", "Buy a bicycle."):
        assert body(markdown, judge) == markdown
    assert body("Try a limit of 900 MW.", says("no_claim")) == "Try a limit of 900 MW."


def test_a_mark_that_the_writer_copied_from_an_earlier_report_is_no_verdict():
    assert body(f"{LOOSE} [1] [unsupported].", says("supported", PRICE)) == f"{LOOSE} [1]."


def test_a_removed_claim_is_listed_with_the_words_that_contradict_it():
    text = finish("Nobody queued [1].", says("contradicted", "Drivers queued")).text
    assert "**Removed:** “Nobody queued.” The source says “Drivers queued”" in text


def test_a_row_that_its_headers_source_does_not_bear_out_is_listed_as_an_exception():
    table = "| What | Cause [1] |\n|-|-|\n| Collapse | mites |"
    assert "does not hold for it." in finish(table, says("supported", ("2", BEES))).text
