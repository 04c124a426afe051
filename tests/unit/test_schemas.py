import asyncio
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.errors import Invalid, ToolError
from perdure.tools.output import answer_parameters, parse_output
from perdure.tools.schemas import check_schema, find_mistakes

NUMBERS = {"type": "array", "items": {"type": "integer"}}
ORDER = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
TEXT = {"type": "string"}
TREE = {"type": "object", "properties": {"$ref": TEXT, "next": {"$ref": "#"}}}
DOUBLING = {
    "$ref": "#/$defs/0",
    "$defs": {f"{n}": {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    | {"60": {}},
}


async def test_a_schema_may_refer_to_itself():
    check_schema(TREE)
    assert await find_mistakes(TREE, {"next": {"$ref": "x"}}) is None
    mistake = await find_mistakes(TREE, {"next": {"next": 1}})
    assert mistake == "$.next.next: 1 is not of type 'object'"
    assert "cannot be applied" in await find_mistakes({"$ref": "#"}, 1)


async def test_endless_checks_are_stopped_and_others_go_on_meanwhile():
    backtracking = {"patternProperties": {"^(a|aa)+$": TEXT}}
    check_schema(DOUBLING)
    endless = asyncio.gather(
        find_mistakes(DOUBLING, 1), find_mistakes(backtracking, {"a" * 80 + "!": 1})
    )
    await asyncio.sleep(0)
    assert await find_mistakes(TEXT, "fine") is None
    assert not endless.done()
    assert all("too much time" in mistake for mistake in await endless)


async def test_many_unique_objects_fit_and_one_repeat_does_not():
    dialect = "https://json-schema.org/draft/2020-12/schema"
    schema = {"properties": {"rows": {"$schema": dialect, "uniqueItems": True}}}
    rows = [{"id": n, "tags": ["a"]} for n in range(20_000)]
    assert await find_mistakes(schema, {"rows": rows}) is None
    assert "non-unique" in await find_mistakes(
        schema, {"rows": [*rows, {"tags": ["a"], "id": 7.0}]}
    )
    assert await find_mistakes(schema, {"rows": [1, True, "1", 0, False]}) is None


async def test_a_price_is_a_multiple_of_a_cent():
    assert await find_mistakes({"multipleOf": 0.01}, 19.99) is None
    assert "not a multiple" in await find_mistakes({"multipleOf": 0.01}, 19.995)


def test_checking_a_huge_schema_ends():
    options = [{"id": n} for n in range(50_000)]
    check_schema({"$schema": "http://json-schema.org/draft-04/schema#", "enum": options})
    with pytest.raises(Invalid, match=r"wrong at \$.required"):
        check_schema({"required": options})
    check_schema({"allOf": [{"pattern": f"(?i){n}" + "[\0-\uffff]" * 1900} for n in range(10)]})
    with pytest.raises(Invalid, match="too long"):
        check_schema({"$defs": {f"{n}": {"$anchor": f"a{n}", "$ref": "#a0"} for n in range(9000)}})


@pytest.mark.parametrize(
    "schema", [{"pattern": "("}, {"patternProperties": {"(": {}}}, {"pattern": "a" * 10_001}]
)
def test_a_schema_with_a_bad_pattern_is_refused(schema):
    with pytest.raises(Invalid, match="pattern"):
        check_schema(schema)


def test_a_schema_in_draft_3_is_refused_by_name():
    with pytest.raises(Invalid, match="draft 4 or later"):
        check_schema({"$schema": "http://json-schema.org/draft-03/schema#"})


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("date", "2030-02-28", "next Tuesday"),
        ("date", "2028-02-29", "2030-02-29"),
        ("date-time", "2030-02-28T09:00:00+01:00", "2030-02-28"),
        ("time", "09:00:00Z", "25:00:00Z"),
        ("email", "ada@example.test", "ask @ada"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("uri", "https://example.test/a?b=1", "the home page"),
        ("duration", "P3DT4H", "3 days"),
        ("ipv4", "127.0.0.1", "127.0.0.256"),
    ],
)
async def test_an_output_must_be_what_its_format_says(name, right, wrong):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "format": name} | TEXT
    assert await parse_output(right, schema) == right
    with pytest.raises(ToolError, match=f"not a valid {name}"):
        await parse_output(json.dumps(wrong), schema)
    assert await find_mistakes(schema, wrong) is None


@pytest.mark.parametrize(
    ("answer", "schema", "value"),
    [
        ("[1]", NUMBERS, [1]),
        ("```json\n[1]\n```", NUMBERS, [1]),
        ("According to [1]:\n```json\n[2, 3, 5]\n```\nDone :]", NUMBERS, [2, 3, 5]),
        ("It is\n```json\n42\n```", {"type": "integer"}, 42),
        ('By [1] and [the list](a.html), it is: {"count": 2}.', ORDER, {"count": 2}),
        ('{"count": 2}, I said: {"count":2}', ORDER, {"count": 2}),
        ('So: {"count": 2, "code": "```[3]```"}', ORDER, {"count": 2, "code": "```[3]```"}),
        ('Here: [{"count": 2}]', {"type": "array"}, [{"count": 2}]),
        ('Use {"a": 1} or [1', TEXT, 'Use {"a": 1} or [1'),
        ("42", TEXT, "42"),
        ('"42"', TEXT, "42"),
        ("According to [1], yes", {}, "According to [1], yes"),
        ("According to [1], the primes are [2, 3, 5]", NUMBERS, None),
        ("According to [1], they are 2, 3 and 5", NUMBERS, None),
        ("According to [1, 4], they are 2, 3 and 5", NUMBERS, None),
        ('Either {"count": 1} or {"count": 2}', ORDER, None),
        ('Like {"count": 0}, so {"count": "two"}', ORDER, None),
        ("```\n[1]\n```\nor\n```\n[2]\n```", NUMBERS, None),
        ('{"orders": [{"count": 1}, {"cou', ORDER, None),
        ('{orders: {"count": 1}, count: 2}', ORDER, None),
        ('"first": {"count": 1}, "count": 2', ORDER, None),
        ('```json\n{"count": 1}, "more": 2}\n```', ORDER, None),
        ('{"count": NaN}', {"type": "object"}, None),
        ('Did you mean: {"count": 1}?', {"anyOf": [ORDER, TEXT]}, None),
        ('I could not find it. The format would be {"count": 0}.', ORDER, None),
        ('{"count": 1, "count": 2}', ORDER, None),
    ],
)
async def test_an_answer_gives_its_one_value_or_is_refused(answer, schema, value):
    if value is None:
        with pytest.raises(ToolError, match="does not fit the schema"):
            await parse_output(answer, schema)
    else:
        assert await parse_output(answer, schema) == value


async def test_no_part_of_a_cut_off_answer_is_taken_for_the_whole():
    chance = random.Random(12)

    def nested(depth):
        items = [nested(depth - 1) if depth else chance.choice([7, "a"]) for _ in range(2)]
        return chance.choice([items, dict(zip("xy", items, strict=True))])

    schema = {"type": ["array", "object"]}
    for _ in range(100):
        value = nested(chance.randint(1, 3))
        text = json.dumps(value, indent=chance.choice([None, 1]))
        frame = chance.choice(["{}", "See [2]: {} Done.", "Here:\n```json\n{}\n```"])
        assert await parse_output(frame.format(text), schema) == value
        cut = chance.randrange(1, len(text))
        for part in (text[:cut], text[cut:]):
            with pytest.raises(ToolError):
                await parse_output(frame.format(part), schema)


async def test_an_output_may_be_a_megabyte_and_no_more():
    assert len(await parse_output("a" * 999_998, TEXT)) == 999_998
    for answer in ("é" * 500_000, json.dumps(["a" * 999_997]), "[" * 20_000_000):
        with pytest.raises(ToolError, match=r"too large.*1,000,000"):
            await parse_output(answer, {})


async def test_the_answers_parameter_keeps_the_schemas_references():
    schema = TREE | {"additionalProperties": {"$ref": "#/$defs/order"}, "$defs": {"order": ORDER}}
    before = json.dumps(schema)
    parameters = answer_parameters(schema)
    check_schema(parameters)
    assert json.dumps(schema) == before
    assert await find_mistakes(parameters, {"answer": {"next": {"a": {"count": 1}}}}) is None
    assert "'count' is a required" in await find_mistakes(parameters, {"answer": {"a": {}}})
    assert "'answer' is a required" in await find_mistakes(parameters, {})


@pytest.mark.parametrize("reference", ["http://127.0.0.1/a.json", "file:///a.json", "#/$defs/no"])
def test_a_schema_must_stand_on_its_own(reference):
    with pytest.raises(Invalid, match="Nothing is fetched"):
        check_schema({"properties": {"a": {"items": {"$ref": reference}}}})


KEYWORDS = st.sampled_from(
    ["$ref", "$id", "$schema", "$defs", "type", "items", "properties", "pattern", "anyOf", "enum"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["#", "#/type/a", "object", "//["]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(KEYWORDS, JSON, max_size=2), JSON)
async def test_any_schema_is_refused_or_usable(schema, value):
    try:
        check_schema(schema)
    except Invalid:
        return
    assert await find_mistakes(schema, value) != ""
