import re

from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.documents.readers import read
from tests.making import pdf, rule


def text_of(*parts):
    return read(pdf(list(parts)), name="a.pdf").text


def column(x, y, *texts):
    return [(x, y + 14 * row, text) for row, text in enumerate(texts) if text]


def test_labels_stay_with_their_figures_when_a_table_is_drawn_a_column_at_a_time():
    text = text_of(
        *column(50, 100, "", "Boats moored", "Visitors:", "By day", "Overnight"),
        *column(400, 100, "2024", "1,200", "", "(35)", ""),
        *column(500, 100, "2025", "1,350", "", "410", "275"),
        *column(380, 114, "$"),
    )

    assert text.splitlines() == [
        "|  | 2024 | 2025 |",
        "| --- | --- | --- |",
        "| Boats moored | $1,200 | 1,350 |",
        "| Visitors: |  |  |",
        "| By day | (35) | 410 |",
        "| Overnight |  | 275 |",
    ]


def test_a_name_over_several_columns_is_given_to_each_that_its_rule_spans():
    text = text_of(
        (338, 86, "North"),
        rule(295, 89, 405, 89),
        (480, 86, "South"),
        *column(50, 100, "", "Ferries", "Yachts"),
        *column(300, 100, "In", "10", "20"),
        *column(380, 100, "Out", "11", "21"),
        *column(480, 100, "In", "12", "22"),
    )

    assert text.splitlines()[0] == "|  | North In | North Out | South In |"


def test_a_ruled_table_keeps_wrapped_and_merged_cells():
    text = text_of(
        *(rule(45, y, 400, y) for y in (88, 104, 132, 148)),
        *(rule(x, 88, x, 148) for x in (45, 150, 400)),
        rule(280, 88, 280, 132),
        *column(50, 100, "Berth", "North quay,", "Outer side"),
        *column(155, 100, "Summer", "Open"),
        *column(285, 100, "Winter", "Closed"),
        (50, 144, "East"),
        (240, 144, "By request"),
    )

    assert text.splitlines()[-2:] == [
        "| North quay, Outer side | Open | Closed |",
        "| East | By request | By request |",
    ]


def test_a_total_is_not_named_after_the_heading_below_it():
    text = text_of(
        *(rule(45, y, 560, y) for y in (104, 118, 156, 170)),
        rule(470, 104, 470, 118),
        *column(50, 100, "Income", "Ferries", "Total"),
        *column(400, 100, "2024", "1,200", "1,200"),
        *column(500, 100, "2025", "1,350", "1,350"),
        *column(50, 152, "Profit", "Ferries", "Total"),
        *column(400, 166, "300", "300"),
        *column(500, 166, "410", "410"),
    )

    assert text.splitlines()[3:5] == ["| Total | 1,200 | 1,350 |", "| Profit |  |  |"]


def test_narrow_columns_of_prose_are_read_one_after_the_other():
    left = [f"the left column goes on with line {n} of it" for n in "abcdef"]
    right = [f"and the right one has its own line {n} too" for n in "abcdef"]

    text = text_of(*column(50, 100, *left), *column(238, 100, *right))

    assert " ".join(text.split()) == " ".join(left + right)


def test_a_struck_word_is_marked_and_an_underlined_one_is_not():
    text = text_of(
        (50, 100, "Dogs are not allowed here"), rule(93, 97, 108, 97), rule(50, 102, 73, 102)
    )

    assert text == "Dogs are ~~not~~ allowed here"


def test_text_whose_font_lies_about_its_letters_is_named():
    shifted = "Wkh txlfn eurzq ira mxpsv ryhu wkh odcb grj dqg wkhq uxqv dzdb"

    found = read(pdf("Fine", column(50, 100, *[shifted] * 4)), name="a.pdf")

    assert ["garbled" in warning and "(page 2)" in warning for warning in found.warnings] == [True]


WORDS = st.sampled_from(["Total", "harbour dues and the like", "1,200", "(35)", "$", "2024", "7%"])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 9)), WORDS, min_size=1))
def test_no_layout_loses_a_word(placed):
    text = text_of(*((50 + 135 * x, 100 + 14 * y, word) for (x, y), word in placed.items()))

    found, wanted = (set(re.findall(r"\w+", each)) for each in (text, " ".join(placed.values())))
    assert found == wanted
    assert text.count("1,200") >= list(placed.values()).count("1,200")


def test_dots_that_lead_to_a_figure_are_a_gap():
    dots = "." * 60
    text = text_of(
        *column(50, 100, f"Boats moored {dots} 1,200", f"Visitors {dots}......... 3,410"),
        *column(400, 100, "15", "16"),
    )

    assert text.splitlines()[2:] == ["| Boats moored | 1,200 | 15 |", "| Visitors | 3,410 | 16 |"]


def test_the_first_word_of_a_tall_name_is_not_given_to_its_neighbours():
    text = text_of(
        (380, 86, "Foreign"),
        *column(50, 100, "", "Ferries", "Yachts"),
        *column(300, 100, "Local", "1,000", "2,000"),
        *column(385, 100, "flags", "1,100", "2,100"),
        *column(470, 100, "Total", "2,100", "4,100"),
    )

    assert text.splitlines()[0] == "|  | Local | Foreign flags | Total |"


def test_a_cell_that_is_centred_on_its_row_keeps_its_first_line():
    text = text_of(
        *[
            (50, y, day)
            for y, day in ((100, "Day"), (116, "Monday"), (138, "Tuesday"), (160, "Friday"))
        ],
        *[
            (150, y, words)
            for y, words in ((100, "For"), (116, "Pay"), (132, "Rent to"), (144, "Orrin"))
        ],
        *[(300, y, sum_) for y, sum_ in ((100, "Sum"), (116, "2,000"), (138, "800"), (160, "15"))],
    )

    assert text.splitlines()[2:4] == [
        "| Monday | Pay | 2,000 |",
        "| Tuesday | Rent to Orrin | 800 |",
    ]


def test_a_ruled_table_keeps_a_header_of_two_rows():
    text = text_of(
        *(rule(45, y, 250, y) for y in (88, 118, 132, 146)),
        rule(90, 104, 250, 104),
        *(rule(x, 88, x, 146) for x in (45, 90, 170, 250)),
        *(rule(x, 104, x, 146) for x in (130, 210)),
        *[(50, 107, "Site"), (118, 100, "2024"), (198, 100, "2025")],
        *column(50, 128, "Alder", "Birch"),
        *(
            p
            for n in range(4)
            for p in column(95 + 40 * n, 114, ["In", "Out"][n % 2], f"{n}1", f"{n}2")
        ),
    )

    assert text.splitlines()[0] == "| Site | 2024 In | 2024 Out | 2025 In | 2025 Out |"
