"""What it takes for a claim to be supported, whatever the judge does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.citations.check import Check
from perdure.citations.evidence import cite_of
from perdure.citations.quotations import SearchableText
from perdure.documents.passages import split
from perdure.messages.conversation import Message, ToolCall
from tests.checking import BEES, LOOSE, PRICE, SOURCES, body, finish, says, source

ACCOUNTS = """# Orrin Group

(In millions, except per share amounts)

| | 2022 | 2021 |
|---|---|---|
| Net sales | $ 394,328 | $ 365,817 |
| Operating income | 119,437 | 108,949 |
| Retail result | (2,847) | 7,271 |
| Earnings per share | 6.11 | 5.61 |
| Gross margin | 43.3% | 41.8 |
"""
PLANT = "The plant makes 5 MW, cost $91.2 billion and stores vaccine at −20 °C."


def verdict(claim, evidence, **fields):
    """What becomes of a claim when the judge confirms it, quoting all the evidence."""
    judge = says("supported", evidence, **fields)
    return finish(claim, judge, sources={1: source(1, evidence)}).citations[0].verdict


TRUE = [
    ("Sales were $394.3 billion in 2022", ACCOUNTS),
    ("Sales were $394,328 million in FY22", ACCOUNTS),
    ("Sales were about $400 billion", ACCOUNTS),
    ("Retail swung from a $7.3 billion profit to a $2.8 billion loss", ACCOUNTS),
    ("Retail made -$2,847 million", ACCOUNTS),
    ("It earned $6.11 a share", ACCOUNTS),
    ("The margin went from 41.8% to 43%", ACCOUNTS),
    ("It makes 5,000 kW, or 5 megawatts, for 91.2 billion dollars, at -20°C", PLANT),
    ("Vacuum every 2 billion transactions", "at least once every two billion transactions"),
    ("Income dropped from $24.9 billion", "Operating income was $24.9 billion"),
    ("Income fell 28%", "| Change in income | -28% |"),
    ("It serves 100,000 hits", "fewer than 100K hits/day"),
    ("Over 300 people came", "340 people came"),
    ("It costs $3 to 5 million", "between $3 million and $5 million"),
    ("It came in version 3.27.0 in 2019", "Version 3.27.0 (2019-02-07) has it"),
    ("COVID-19 cut travel, says the 10-K", "The pandemic cut travel"),
    ("Die Imker verloren 1.234,5 Tonnen", "Keepers lost 1,234.5 tonnes of honey"),
    ("1973年10月6日，500万人受到影响", "On October 6, 1973, 5 million people were hit"),
    ("GPL 3.0 gives 30 days", "GNU GPL, Version 3. You have 30 days"),
    ("It took a $12.7 billion loss", "valuation gains (losses) of $(12.7) billion"),
    ("It took a $12.7 billion loss", "| Valuation | ($12.7 billion) |"),
    ("It has 2,847 people", "Its population (2,847) is small"),
    ("It spent $10,708 million on plant", "(In millions)\n| Purchases of plant | $(10,708) |"),
    ("The margin fell on 15% higher costs", "Costs increased 15%"),
    ("The limit is 32 TB", "| relation size | 32 TB |"),
    ("The drill draws 750 W", "| Tool | Power (W) |\n|-|-|\n| Drill | 750 |"),
    ("The run-off is 1,00,000 litres", "It is 100 000 litres in all"),
]
WRONG_FIGURE = [
    ("The plant makes 5 kW", PLANT),
    ("The plant makes 6 MW", PLANT),
    ("The plant makes 5 MWh", PLANT),
    ("The plant cost €91.2 billion", PLANT),
    ("The plant cost $91.2 million", PLANT),
    ("The plant cost $91.3 billion", PLANT),
    ("The plant cost $90 billion", PLANT),
    ("The plant cost $5", PLANT),
    ("The plant stores vaccine at 20 °C", PLANT),
    ("The store's temperature fell to 20 °C", PLANT),
    ("The plant stores vaccine at −20 °F", PLANT),
    ("The plant opened in 2019", PLANT),
    ("The plant runs at 91.2%", PLANT),
    ("Sales were $394,328", ACCOUNTS),
    ("Sales were $394 million", ACCOUNTS),
    ("Sales were $394,328 billion", ACCOUNTS),
    ("Sales were £394.3 billion", ACCOUNTS),
    ("Sales were $934,328 million", ACCOUNTS),
    ("Retail had an income of $2,847 million", ACCOUNTS),
    ("Operating income was -$119,437 million", ACCOUNTS),
    ("The margin rose 43.3 percentage points", ACCOUNTS),
    ("Sales grew 7.8%", ACCOUNTS),
    ("There are six ferries", "There are five ferries"),
    ("It takes 30 days", "It takes 30 minutes"),
    ("The dose is 50 mg", "The dose is 50 µg"),
    ("The tower is 41 feet high", "The tower is 41 metres high"),
    ("The tower is 220 metres high", "The tower, 41 metres high, has 220 steps"),
    ("The limit is 32 GB", "| relation size | 32 TB |"),
    ("PostgreSQL 14 has it", "PostgreSQL 15 has it"),
    ("The plant cost a lot and stores vaccine at 20 °C", PLANT),
    ("Despite lower costs, retail earned $2,847 million", ACCOUNTS),
    ("Retail earned 2,847", "Retail (2,847) 7,271"),
    ("Sales decreased 29%", "Sales increased 29% in all"),
    ("It holds 104 cells", "It holds 10⁴ cells"),
]
WRONG_WORDS = [
    ("Tea costs $5 and coffee costs $3", "Tea costs $3 and coffee costs $5."),
    ("Orrin received $4.7 billion in damages", "Orrin paid $4.7 billion in damages."),
    ("The charges will not recur", "We do not expect that the charges will not recur."),
    ("The dam is unsafe to cross", "Critics claim:\nThe dam is unsafe to cross."),
    ("The dam is unsafe to cross", "The dam is unsafe to cross\nin a flood."),
    ("The dam is unsafe to cross", "The dam is unsafe to cross? No."),
    ("The dam is unsafe to cross", "~~The dam is unsafe to cross.~~"),
    ("Its margin rose sharply last year", "Farrow grew. Its margin rose sharply last year."),
    ("Net sales were $365,817 million in 2022", ACCOUNTS),
]


@pytest.mark.parametrize(("claim", "evidence"), TRUE)
def test_a_true_claim_that_the_judge_confirms_stands(claim, evidence):
    assert verdict(f"{claim} [1].", evidence) == "confirmed"


@pytest.mark.parametrize(("claim", "evidence"), WRONG_FIGURE)
def test_a_judge_that_confirms_everything_cannot_pass_a_wrong_figure(claim, evidence):
    assert verdict(f"{claim} [1].", evidence) == "unsupported"


@pytest.mark.parametrize(("claim", "evidence"), WRONG_FIGURE + WRONG_WORDS)
def test_with_a_judge_that_never_answers_no_false_claim_is_supported(claim, evidence):
    report = finish(f"{claim} [1].", sources={1: source(1, evidence)})
    assert [(c.verdict, c.supported) for c in report.citations] == [("unchecked", False)]
    assert report.text.startswith(f"{claim} [1] [unchecked].")


@given(st.integers(10_000, 999_999), st.integers(2, 50))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_rounding_passes_and_anything_further_off_does_not(millions, tenths):
    table = f"(In millions)\n\n| Sales | $ {millions:,} |"
    rounded = round(millions / 100)
    assert verdict(f"Sales were ${rounded / 10} billion [1].", table) == "confirmed"
    assert verdict(f"Sales were ${(rounded + tenths) / 10} billion [1].", table) == "unsupported"


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("Sales FY2022 ($M)", "394,328", "confirmed"),
        ("Sales ($ billion)", "394.3", "confirmed"),
        ("Margin (%)", "43.3", "confirmed"),
        ("Sales FY2022 ($M)", "934,328", "unsupported"),
        ("Sales ($bn)", "394,328", "unsupported"),
        ("Sales (€M)", "394,328", "unsupported"),
        ("Margin", "80.3%", "unsupported"),
    ],
)
def test_every_cell_of_a_row_is_read_under_its_column(column, cell, expected):
    assert verdict(f"| Firm | {column} |\n|-|-|\n| Orrin [1] | {cell} |", ACCOUNTS) == expected


@pytest.mark.parametrize(
    ("claim", "formula", "expected"),
    [
        ("Sales grew 7.8%", "(394328-365817)/365817*100", "computed"),
        ("Sales grew 7.8%", "394,328 / 365,817 - 1 = 0.078", "computed"),
        ("Sales grew by $28.5 billion", "394328-365817", "computed"),
        ("The margin gained 1.5 points", "43.3-41.8", "computed"),
        ("Retail fell by $10.1 billion", "-2847-7271", "computed"),
        ("Retail earned $2.8 billion", "abs(-2847)", "unsupported"),
        ("The table has five rows", "1+1+1+1+1", "computed"),
        ("Sales grew 8.7%", "(394328-365817)/365817*100", "unsupported"),
        ("Sales grew 7.8%", "(365817-394328)/365817*100", "unsupported"),
        ("Sales grew by $28.5 million", "394328-365817", "unsupported"),
        ("Sales grew by €28.5 billion", "394328-365817", "unsupported"),
        ("Sales grew 25%", "(500000-400000)/400000", "unsupported"),
        ("Sales grew 25%", "100/4", "unsupported"),
        ("Sales grew 25%", "394328/0", "unsupported"),
        ("Sales grew 25%", "394328**394328**394328", "unsupported"),
        ("Sales grew 25%", "len('abc')", "unsupported"),
    ],
)
def test_a_computed_figure_needs_a_formula_on_quoted_numbers(claim, formula, expected):
    assert verdict(f"{claim} [1].", ACCOUNTS, formulas=[formula]) == expected


def test_a_figure_that_is_the_writers_advice_is_neither_supported_nor_accused():
    claim = "It makes 5 MW, so plan for 7 MW [1]."
    assert verdict(claim, PLANT) == "unsupported"
    assert verdict(claim, PLANT, own_figures=["7 MW"]) == "unchecked"
    assert verdict("It makes 5 MW [1].", PLANT, own_figures=["5 MW"]) == "confirmed"
    uncited, judge = claim.replace(" [1]", ""), says("supported", PLANT, own_figures=["7 MW"])
    assert finish(uncited, judge, sources={1: source(1, PLANT)}).text == uncited
    assert verdict(claim.replace("5", "6"), PLANT, own_figures=["7 MW"]) == "unsupported"


def test_a_formula_cannot_change_a_unit_without_converting_it():
    assert verdict("The plant makes 5 kW [1].", PLANT, formulas=["5*1"]) == "unsupported"


def test_a_quotation_cannot_leave_out_a_minus_sign():
    judge = says("supported", "20 °C")
    assert "[unsupported]" in body("Keep it at 20 °C [1].", judge, sources={1: source(1, PLANT)})


@pytest.mark.parametrize("quotes", [[LOOSE], ["crude"], [], [PRICE, "Cats purr all day"]])
def test_an_invented_or_trivial_quotation_confirms_nothing(quotes):
    assert body(f"{LOOSE} [1].", says("supported", *quotes)) == f"{LOOSE} [1] [unchecked]."


def test_words_in_quotation_marks_must_be_the_sources():
    assert verdict('He called it "a dire shortage" [1].', "It was a dire shortage") == "confirmed"
    assert verdict('He called it "a mild shortage" [1].', "It was a dire shortage") == "unsupported"


def test_an_uncited_claim_is_checked_and_advice_is_left_alone():
    assert body("Cats cure cancer.", says("not_found")) == "Cats cure cancer [unsupported]."
    assert body(f"{LOOSE}.", says("supported", PRICE)) == f"{LOOSE} [1]."
    assert finish("Buy a bicycle.", says("no_claim")).text == "Buy a bicycle."
    assert body(f"{LOOSE} [1].", says("no_claim")) == f"{LOOSE} [1] [unchecked]."


def test_no_citation_moves_without_a_judge_and_a_move_is_listed():
    assert body(f"{BEES} [1].") == f"{BEES} [1] [unchecked]."
    report = finish(f"{BEES} [1].", says("supported", BEES, passage="2#0"))
    assert [citation.read_as for citation in report.citations] == [2]
    assert f"“{BEES}.” cited Oil crisis, and now cites Bee health." in report.text


def test_a_source_that_the_judge_rejects_is_neither_cited_nor_listed():
    assert "[2]" not in finish(f"{LOOSE} [1][2].", says("supported", PRICE, wrong_sources=[2])).text


def test_a_correction_is_checked_again_and_listed():
    wrong = PRICE.replace("12", "15")
    report = finish(
        f"{wrong} [1].", says("corrected", PRICE, correction=f"{PRICE}.", reason="Why.")
    )
    assert report.text.startswith(f"{PRICE} [1].\n\n## Citation check")
    assert f"**Corrected:** “{wrong}.” now reads “{PRICE}.” Why." in report.text
    assert report.citations[0].original == f"{wrong}."
    still_wrong = says("corrected", PRICE, correction=PRICE.replace("12", "16"))
    assert body(f"{wrong} [1].", still_wrong) == f"{wrong} [1] [unsupported]."


def test_a_row_is_corrected_or_removed_whole():
    table = "| What | Price |\n| --- | --- |\n| Crude [1] | $15 |"
    corrected = says("corrected", PRICE, correction="| Crude [1] | $12 |")
    assert body(table, corrected) == table.replace("15", "12")
    assert body(table, says("corrected", PRICE, correction="$12")).endswith("$15 [unsupported] |")
    assert "Crude" not in body(table, says("contradicted", PRICE))


def test_a_removed_sentence_takes_its_bullet_and_is_listed():
    report = finish(f"- Bees thrive [2].\n- {PRICE} [1].", says("contradicted", ("2", BEES)))
    assert report.text.startswith(f"- {PRICE} [1].\n\n## Citation check")
    assert "**Removed:** “Bees thrive.”" in report.text
    assert "Bee health" not in report.text


def test_nothing_is_removed_on_the_judges_word_alone():
    assert body("Bees thrive [2].", says("contradicted")) == "Bees thrive [1] [unsupported]."


def test_the_judge_reads_a_claim_in_its_context_beside_the_passages_that_it_cites():
    text = "Contents: margin, sales, Orrin.\f" + "Filler. " * 40 + "\fIt came to 43.3% of takings."
    passages = split(text, 1)
    cite = cite_of(passages[-1])
    markdown = (
        f"# Firms\n\n## Retail\n\n**Orrin.** Its margin was 43.3% {cite}.\n\nIn millions:\n\n"
        f"| Firm | Sales 2022 |\n|-|-|\n| Orrin | 469,822 {cite} |"
    )
    [batch] = Check(markdown, {1: source(1, text)}, passages).batches(100_000)
    assert batch.passages == passages[-1:]
    for context in ("Firms > Retail", "Orrin.", "In millions:", "| Firm | Sales 2022 |"):
        assert context in batch.claims


def test_a_second_look_has_codes_objection_and_the_judges_search():
    text = "Sales were strong.\f" + "Filler. " * 40 + "\fTurnover reached $12 million."
    check = Check("Sales were $12 million [1#0].", {1: source(1, text)}, split(text, 1)[:1])
    [first] = check.batches(100_000)
    assert "Turnover" not in first.prompt(100_000)
    check.apply_verdicts(says("not_found", search="turnover")(first))
    [second] = check.batches(100_000)
    assert "Turnover" in second.prompt(100_000)
    check.apply_verdicts(says("supported", "Sales were strong")(second))
    assert "does not give $12 million" in check.batches(100_000)[0].claims


def test_a_ranking_gets_a_second_look_beside_the_evidence_for_every_row():
    sources = {1: source(1, "Orrin took 40 orders."), 2: source(2, "Pella: 30.")}
    markdown = "| Firm | Orders |\n|-|-|\n| Pella [2#0] | 30 |\n\nOrrin was busiest [1#0]."
    check = Check(markdown, sources, [p for n, s in sources.items() for p in split(s.text, n)])
    [first] = check.batches(100_000)
    row = says("supported", ("2#0", "Pella: 30"))(first)[0]
    check.apply_verdicts([row, says("not_found", search="rivals")(first)[1]])
    assert "Pella: 30" in check.batches(100_000)[0].prompt(100_000)


def test_a_passage_that_is_found_for_a_claim_comes_with_the_rest_of_its_table():
    rows = "".join(f"| Other item {'x' * 40} | {n} |\n" for n in range(12))
    table = f"| Item | 2022 |\n|---|---|\n| Sales | 500 |\n{rows}| Profit | 50 |"
    [batch] = Check("Profit was a tenth [1].", {1: source(1, table)}).batches(100_000)
    assert "| Sales | 500 |" in batch.prompt(100_000)


def test_a_small_window_gets_small_batches_that_cover_every_claim():
    markdown = " ".join(f"Crude was dear on day {day} [1]." for day in range(30))
    batches = Check(markdown, SOURCES).batches(8_000)
    assert [id for batch in batches for id in batch.ids] == list(range(1, 31))
    assert max(len(batch.ids) for batch in batches) == 5


def test_a_quotation_that_stands_twice_opens_where_it_was_cited():
    text = f"{PRICE} in Kansas.\f{'Filler. ' * 40}\f{PRICE} in Texas."
    label = str(cite_of(split(text, 1)[-1]))
    judge = says("supported", PRICE, passage=label)
    [citation] = finish(f"{LOOSE} {label}.", judge, sources={1: source(1, text)}).citations
    assert (citation.page, citation.quotations[0].start) == (3, text.rindex(PRICE))


def test_quotations_from_far_apart_stay_apart():
    judge = says("supported", "The oil embargo began … rose from $3")
    [citation] = finish("The embargo raised the price from $3 [1].", judge).citations
    assert [(q.text, q.page) for q in citation.quotations] == [
        ("The oil embargo began", 2),
        ("rose from $3", 3),
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"verdicts": [{"id": 1, "verdict": "not_found", "reason": null}, "junk", {"id": 9}]}',
        '{"verdicts": "[{\\"id\\": 1, \\"verdict\\": \\"not_found\\"}]"}',
        '[{"id": "1", "verdict": "not_found"}, {"id": 2, "verdict": "not_found"}]',
    ],
)
def test_verdicts_are_read_however_they_are_wrapped(arguments):
    [batch] = Check(f"{LOOSE} [1].", SOURCES).batches(100_000)
    called = Message("assistant", "", (ToolCall("a", "give_verdicts", arguments),))
    for said in (called, Message("assistant", f"```json\n{arguments}\n```")):
        assert [(j.id, j.verdict) for j in batch.judgements(said)] == [(1, "not_found")]


def test_a_quotation_is_found_whatever_its_spacing_and_quote_marks():
    text = "İn short: he said “it’s\n   over” – twice."
    start, end = SearchableText(text).find('He said "it\'s over" - twice.')
    assert text[start:end] == "he said “it’s\n   over” – twice"
    assert SearchableText(text).find("he said it is over") is None
    assert SearchableText(text).find(' "" ') is None
