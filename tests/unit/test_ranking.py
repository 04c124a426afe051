from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.documents import index
from perdure.documents.passages import LONGEST, Passage, labelled, split
from perdure.documents.ranking import best, rank
from perdure.documents.terms import terms

PIECES = [
    "word",
    " ",
    "\n",
    "\n\n",
    "\f",
    ". ",
    "。",
    "字" * 90,
    "x" * 700,
    "A long sentence. " * 9,
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=20), max_size=40).map("".join)


def passages_of(*texts):
    return [Passage(source, 0, text) for source, text in enumerate(texts)]


@settings(derandomize=True, deadline=None)
@given(TEXTS)
def test_passages_are_exact_substrings_that_lose_nothing_and_know_their_page(text):
    passages = split(text, 7)

    for passage in passages:
        assert text.startswith(passage.text, passage.start)
        assert 0 < len(passage.text) <= LONGEST
        assert "\f" not in passage.text
        assert passage.page == (text[: passage.start].count("\f") + 1 if "\f" in text else None)
    assert all(a.start + len(a.text) <= b.start for a, b in pairwise(passages))
    assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "sentence",
    [
        "John F. Kennedy paid 3.5 dollars, i.e. too much, for it. ",
        "这是一个很普通的句子，没有任何空格。",
        "यह एक साधारण वाक्य है। ",
    ],
)
def test_a_long_paragraph_is_cut_between_sentences(sentence):
    passages = split(sentence * 100, 1)

    assert len(passages) > 1
    assert all(not p.text.replace(sentence.strip(), "").strip() for p in passages)


def test_a_heading_stays_with_the_paragraph_below_it():
    paragraph = "Plague came by ship. " * 12
    first, second = split(f"# Plague\n\n{paragraph}\n\n## Later\n\n{paragraph}", 1)

    assert first.text == f"# Plague\n\n{paragraph.strip()}"
    assert second.text == f"## Later\n\n{paragraph.strip()}"


@pytest.mark.parametrize("unit", ["x", " ", ".", "\n ", "字", '."'])
def test_megabytes_with_nowhere_to_cut_are_still_split(unit):
    text = "a" + unit * 1_000_000 + "b"

    assert sum(len("".join(p.text.split())) for p in split(text, 1)) == len("".join(text.split()))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café STRASSE", "cafe\u0301 Straße"),
        ("ｆｕｌｌ ﬁle", "full file"),
        ("Ёлка", "елка"),
        ("كِتَاب ١٩٧٣", "كتاب 1973"),
        ("hy\u00adphen", "hyphen"),
        ("It's 4th_of 2,000", "It’s 4th_of 2,000"),
    ],
)
def test_spellings_of_the_same_words_give_the_same_terms(one, other):
    assert terms(one) == terms(other) != []


def test_devanagari_words_keep_their_vowel_signs():
    assert terms("काम कम") == ["काम", "कम"]


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("who was working", "Ada works nights.", "Bob sleeps."),
        ("Krise", "Die Ölkrise begann 1973.", "Der Winter war kalt."),
        ("река", "Города стоят над реками.", "Зима была холодной."),
        ("مكتبة", "ذهبت إلى المكتبة أمس", "الطقس جميل اليوم"),
        ("किताब", "मेज़ पर किताबें हैं", "आज मौसम अच्छा है"),
        ("โรงเรียน", "เด็กไปโรงเรียนทุกวัน", "แมวกินปลา"),
        ("猫", "我的猫喜欢鱼。", "今天天气很好。"),
        ("コーヒー", "毎朝コーヒーを飲みます。", "今日は晴れです。"),
        ("학교", "아이들이 학교에서 놉니다", "날씨가 좋다"),
        ("1348", "It came in 1348.", "It came in 1349."),
    ],
)
def test_a_word_is_found_in_its_other_forms_in_any_script(query, wanted, other):
    assert [p.text for p in rank(query, passages_of(other, wanted))] == [wanted]


def test_a_rare_word_outweighs_common_ones():
    passages = passages_of(*[f"The history of the town, part {n}." for n in range(9)], "A plague.")

    assert rank("the history of the plague", passages)[0].text == "A plague."


def test_a_passage_gains_from_a_neighbour_that_names_the_subject():
    passages = [
        Passage(1, 0, "He died in 1931."),
        Passage(2, 0, "Tesla was an inventor."),
        Passage(2, 30, "He died in 1943."),
    ]

    assert rank("Tesla died", passages)[-1].text == "He died in 1931."


@pytest.mark.parametrize("query", ["", "?!", "zebra", "\ud83d"])
def test_a_query_that_matches_nothing_gives_nothing(query):
    assert rank(query, passages_of("Plague came by ship.", "...")) == []
    assert rank(query, []) == []


def test_the_end_of_a_very_long_query_still_counts():
    assert rank("filler " * 10_000 + "plague", passages_of("Plague came by ship."))


def test_the_best_passages_fit_the_budget_and_hold_no_text_twice():
    passages = passages_of("Plague ships.", "plague  SHIPS.", "Plague ships " * 20, "Plague rats.")

    assert [p.text for p in best("plague ships", passages, 40)] == ["Plague ships.", "Plague rats."]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=40), max_size=10), st.integers(0, 6))
def test_every_posting_lies_in_the_shard_that_its_hash_names(texts, bits):
    postings = index.postings_of(texts)
    shards = index.shard(postings, bits)

    assert b"".join(shards) == postings.tobytes()
    for number, shard in enumerate(shards):
        assert all(p >> (64 - bits) == number for p in np.frombuffer(shard, index.POSTING).tolist())


def test_the_model_reads_each_source_once_with_its_passages_in_order():
    passages = [Passage(2, 90, "Later.", 4), Passage(1, 0, "Other."), Passage(2, 0, "Sooner.", 1)]

    assert labelled(passages, {1: "One", 2: "Two\nlines"}) == (
        "[2] Two lines\n(page 1) Sooner.\n(page 4) Later.\n\n[1] One\nOther."
    )


@pytest.mark.parametrize("names", ["| Depot | Vans |\n|---|---|", "|  |  |\n|---|---|\n| a | b |"])
def test_a_long_table_is_cut_between_rows_and_each_part_has_its_first_lines(names):
    rows = [f"| Depot number {n} | {n} |" for n in range(100)]

    first, *rest, last = split("\n".join(["# Fleet\n", names, *rows, "", "# After", "Words."]), 1)

    assert (first.heading, first.header, last.heading, last.header) == ("", "", "", "")
    assert {(passage.heading, passage.header) for passage in rest} == {("Fleet", names)}
    assert all(line in rows for passage in rest for line in passage.text.splitlines())


def test_a_power_is_not_found_as_a_larger_number():
    assert rank("104", passages_of("The limit is 10⁴ cells.")) == []
