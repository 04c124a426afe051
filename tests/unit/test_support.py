import pytest

from perdure.citations.quotations import Quotable
from perdure.citations.sentences import sentences
from perdure.citations.support import SUPPORTED, has_figures, score

OIL = (
    "The embargo began in October 1973 and ended in March 1974. Over those months the price of "
    'oil rose from $3 to nearly $12 a barrel. Nixon called it "the most acute shortage since the '
    'war". The Netherlands did not ration petrol at first. Imports fell by 1,234.5 tonnes.'
)


@pytest.mark.parametrize(
    "sentence",
    [
        "The embargo began in October 1973 and ended in March 1974.",
        "The price of oil rose to nearly $12 a barrel after the embargo began.",
        "Nixon called it “the most acute shortage … the war.”",
        "The Netherlands didn't ration petrol at first.",
        "Imports dropped by 1.234,5 tonnes.",
    ],
)
def test_a_faithful_sentence_is_supported(sentence):
    assert score(sentence, [OIL]) >= SUPPORTED


@pytest.mark.parametrize(
    "sentence",
    [
        "The embargo began in October 1975 and ended in March 1974.",
        "The embargo began in October 1974 and ended in March 1973.",
        "The embargo began in October 1973 and ended in April 1974.",
        "The embargo did not begin in October 1973 and ended in March 1974.",
        "The Netherlands did ration petrol at first.",
        "Over those months the price of oil fell from $3 to nearly $12 a barrel.",
        'Nixon called it "the most severe shortage since the war".',
        "Imports fell by 1,234.5 million tonnes.",
        "Over those years the price of oil rose from $3 to nearly $12 a barrel.",
        "Over those months the price of gas rose from $3 to nearly $12 a gallon.",
        'Kissinger called it "the most acute shortage since the war".',
        "In 1973, imports fell by 12 tonnes.",
        "Bananas are rich in potassium.",
        "",
    ],
)
def test_a_sentence_that_is_wrong_in_one_detail_is_doubted(sentence):
    assert score(sentence, [OIL]) < SUPPORTED


@pytest.mark.parametrize(
    ("claimed", "written", "agree"),
    [
        ("1.234,5", "1,234.5", True),
        ("1\u00a0234,5", "1234.50", True),
        ("1,00,000", "100,000", True),
        ("5 million", "500万", True),
        ("1,5 Mrd.", "1.5 billion", True),
        ("$5m", "5,000,000", True),
        ("１２", "twelve", True),
        ("1973年10月6日", "October 6, 1973", True),
        ("6.10.1973", "1973-10-06", True),
        ("3.5", "35", False),
        ("3.5", "5.3", False),
        ("12", "120", False),
        ("234", "1,234", False),
        ("5 billion", "5 million", False),
        ("six", "five", False),
    ],
)
def test_numbers_agree_by_value_whatever_their_format(claimed, written, agree):
    assert has_figures(claimed, [written]) is agree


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


def test_a_quotation_is_found_whatever_its_spacing_and_quote_marks():
    text = "İn short: he said “it’s\n   over” – twice."
    start, end = Quotable(text).find('He said "it\'s over" - twice.')
    assert text[start:end] == "he said “it’s\n   over” – twice"
    assert Quotable(text).find("he said it is over") is None
    assert Quotable(text).find(' "" ') is None
