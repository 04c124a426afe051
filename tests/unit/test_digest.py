from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from perdure.contracts import Source
from perdure.documents.digest import MAX_CHARS, digest
from perdure.documents.passages import Passage

WHY = "no model is configured"
PIECES = [
    *"\\`*_~[]()<>!&|:-+=.\n\r\t a1",
    *["![x](http://127.0.0.1/x)", "<img src=x>", "[a]: b", "&amp;", "<!--", "```", "\n\n", "1. "],
    *["a|b\n|-|-|", "    ", "**a**", "<a@b.c>"],
]
MARKUP = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def source(n, title="Black Death", url="plague.md"):
    return Source(n=n, title=title, url=url, retrieved_at=datetime.now(UTC))


def test_a_digest_says_no_model_wrote_it_and_quotes_passages_with_their_sources():
    passages = [Passage(2, 0, "It came\nby ship.", 3), Passage(1, 0, "# Rats\n\nThey bore fleas.")]
    sources = {1: source(1), 2: source(2, "ports.pdf", "ports.pdf"), 3: source(3, "Unused")}

    result = digest("Which ship came?", passages, sources, WHY)

    assert result.passages == passages
    assert result.text.splitlines() == [
        f"No model wrote this: {WHY}. These passages best match “Which ship came?”:",
        "",
        "> It came by ship. [2] (page 3)",
        "",
        "> Rats  ",
        "> They bore fleas. [1]",
        "",
        "## Sources",
        "",
        "- [1] Black Death — plague.md",
        "- [2] ports.pdf",
    ]


def test_a_digest_keeps_the_best_passages_that_fit_whatever_the_goal_and_titles():
    passages = [Passage(n, 0, f"{n} " + "[*]" * 100) for n in range(50)]
    sources = {n: source(n, "<t" * 900, "http://127.0.0.1/" + "*" * 900) for n in range(50)}

    result = digest("[" * 100_000, passages, sources, WHY)

    assert len(result.text) <= MAX_CHARS
    assert result.passages == passages[: len(result.passages)] != []


def test_a_passage_shown_twice_is_quoted_once():
    passage = Passage(1, 0, "It came by ship.")

    assert digest("How?", [passage, passage], {1: source(1)}, WHY).passages == [passage]


def test_a_digest_warns_when_its_passages_do_not_name_the_subject():
    passages = [Passage(1, 0, "Why do ships sink?")]

    text = digest("Why do cats purr?", passages, {1: source(1)}, WHY).text

    assert "Nothing matches “Why do cats purr?” well" in text


def test_a_digest_with_nothing_to_quote_says_so():
    assert digest("Why?", [], {}, "the budget is spent") == (
        "No model wrote this: the budget is spent. No evidence was found for “Why?”.",
        [],
    )


def test_ordinary_text_can_be_found_as_it_was_written():
    text = "AT&T's max_iter (about ~5) is < 3 * 4 in C:\\Users, at $1.50 - #1!"

    assert text in digest("What?", [Passage(1, 0, text)], {1: source(1)}, WHY).text


def test_a_source_cannot_send_commands_to_the_terminal():
    passages = [Passage(1, 0, "a\x1b[2Jb\x9b")]

    text = digest("\x07", passages, {1: source(1, "\x1b]0;x")}, WHY).text

    assert text.replace("\n", "").isprintable()


@settings(derandomize=True, deadline=None, max_examples=500)
@given(MARKUP, MARKUP)
def test_markup_in_a_source_renders_as_the_text_that_it_is(text, title):
    markdown = digest(title, [Passage(1, 0, text)], {1: source(1, title, title)}, WHY).text

    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)

    opened = [block.tag for block in blocks if block.nesting >= 0 and block.type != "inline"]
    assert opened == ["p", "blockquote", "p", "h2", "ul", "li", "p"]
    inlines = [block.children for block in blocks if block.type == "inline"]
    assert {token.type for tokens in inlines for token in tokens} <= {"text", "hardbreak"}
    quoted = "".join(token.content for token in inlines[1])
    assert "".join(quoted.split()) == "".join(text.split()) + "[1]"


def test_a_markdown_document_is_quoted_in_its_words_and_not_its_markup():
    passage = Passage(1, 0, "**Rats** bore [fleas](fleas.md) in `1347`.")
    assert "> Rats bore fleas in 1347. [1]" in digest("Rats", [passage], {1: source(1)}, WHY).text


def test_a_row_is_quoted_as_a_table_under_its_header():
    header = "| Depot | Net |\n| --- | --- |"
    passage = Passage(1, 40, "| Kel<b> | -5 |\n| A\\|B | 7 | 8 |", 2, "Depots", header)

    text = digest("Kel", [passage], {1: source(1)}, WHY).text

    html = MarkdownIt("commonmark").enable("table").render(text).replace("\n", "")
    assert "<p>Depots</p><table><thead><tr><th>Depot</th><th>Net</th>" in html
    assert "<td>Kel&lt;b&gt;</td><td>-5</td>" in html
    assert "<td>A|B</td><td>7</td><td>8</td></tr></tbody></table><p>[1] (page 2)</p>" in html


def test_meaning_decides_whether_anything_matches_well_where_it_is_clear():
    def doubts(goal, closeness):
        passages = [Passage(1, 0, "The plaintiff made a point.")]
        return "Nothing matches" in digest(goal, passages, {1: source(1)}, WHY, closeness).text

    assert not doubts("lawsuit", [0.6])
    assert doubts("point", [0.05])
    assert doubts("What is the boiling point of mercury?", None)
