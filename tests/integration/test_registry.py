import asyncio
import json
import re
import sys
import threading
from dataclasses import replace
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from textwrap import dedent
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from perdure import Settings, ToolContext, ToolError, register_tool
from perdure.errors import Misconfigured
from perdure.tools.discovery import open_toolbox
from perdure.tools.signatures import make_tool

HEADER = "from perdure import register_tool\n"
AMOUNT = {"properties": {"amount": {"type": "number", "default": 80}}}


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Parcel(BaseModel):
    title: str
    due: date


async def checked_call(tool, args, ctx=None):
    return await tool.call(await tool.check(args), ctx)


async def waits(tool, args):
    return await tool.needs_approval(await tool.check(args))


def tool_of(function, **options):
    return make_tool(register_tool(**options)(function), "test")


@pytest.fixture
def toolbox(tmp_path, database):
    def opened(**files):
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(dedent(source), "utf-8")
        return open_toolbox(Settings(tools=tmp_path), database)

    return opened


async def test_a_signature_becomes_a_compact_schema_and_typed_arguments(make_context):
    def ship(
        parcel: Parcel,
        ctx: ToolContext,
        speed: Speed = Speed.SLOW,
        copy: Annotated[int, Field(ge=1, description="Labels.")] = 1,
    ):
        """Ship a parcel.

        Args:
            speed: How fast.
        """
        return [parcel.due.year, speed.name, copy, ctx.context]

    assert register_tool(ship) is ship
    tool = make_tool(ship, "test")
    schema = tool.spec.parameters
    assert tool.spec.description == "Ship a parcel."
    assert list(schema["properties"]) == ["parcel", "speed", "copy"]
    assert schema["required"] == ["parcel"]
    assert schema["properties"]["speed"]["description"] == "How fast."
    assert schema["properties"]["copy"]["description"] == "Labels."
    assert json.dumps(schema).count('"title":') == 1  # The parcel's own field.
    args = {"parcel": {"title": "Box", "due": "2030-01-02"}, "speed": "fast", "copy": "2"}
    assert (
        await checked_call(tool, args, await make_context(context="c-7")) == '[2030,"FAST",2,"c-7"]'
    )


async def test_a_json_schema_tool_gets_its_arguments_and_context():
    async def pay(args, ctx):
        return f"{args} {ctx}"

    tool = tool_of(pay, name="pay-out", description="Pay.", parameters=AMOUNT)
    assert await tool.call({"amount": 5}, "ctx") == "{'amount': 5} ctx"
    with pytest.raises(ToolError, match=r"pay-out: \$\.amount: 'five' is not of type 'number'"):
        await tool.check({"amount": "five"})


async def test_the_model_is_told_each_mistake():
    def search(query: str, limit: int = 3): ...

    with pytest.raises(ToolError, match=r"query: Field required.*limit: .*'many'.*page: .*no such"):
        await tool_of(search).check({"limit": "many", "page": 2})


async def test_an_approval_rule_sees_what_the_tool_will_and_fails_closed():
    def refund(amount: float = 80): ...

    def rule(args):
        return args["amount"] > 50

    for tool in (tool_of(refund, approval=rule), tool_of(refund, approval=rule, parameters=AMOUNT)):
        assert not await waits(tool, {"amount": 50})
        assert await waits(tool, {})
        assert await waits(replace(tool, approval=lambda args: args["typo"]), {"amount": 1})
        with pytest.raises(ToolError):
            await waits(tool, {"amount": "nan"})
    assert await waits(tool_of(refund, approval=rule), {"amount": "60"})


async def test_nan_inside_a_model_cannot_slip_past_an_approval_rule():
    class Refund(BaseModel):
        amount: float

    def refund(refunds: list[Refund], note: str = "", most: float = float("inf")): ...

    tool = tool_of(refund, approval=lambda args: args["refunds"][0].amount > 50)
    assert not await waits(tool, {"refunds": [{"amount": 5}], "note": "NaN"})
    with pytest.raises(ToolError, match="must be finite"):
        await tool.check({"refunds": [{"amount": "NaN"}]})


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (None, "null"),
        (Parcel(title="é", due=date(2030, 1, 2)), '{"title":"é","due":"2030-01-02"}'),
        ([Decimal("0.10"), float("nan"), b"\xff", 2**70], f'["0.10","NaN","_w==",{2**70}]'),
        ({"a\ud83d": ("\x00\ud83d😀",)}, '{"a\ufffd":["\ufffd\ufffd😀"]}'),
    ],
)
async def test_other_results_become_strict_json(result, text):
    assert await tool_of(lambda: result, name="give").call({}, None) == text


@pytest.mark.parametrize("error", [SystemExit(3), StopIteration(), asyncio.CancelledError()])
async def test_whatever_a_tool_raises_is_an_ordinary_error(error):
    def blocking():
        raise error

    async def waiting():
        raise error

    for function in (blocking, waiting):
        with pytest.raises((ToolError, RuntimeError)):
            await tool_of(function).call({}, None)


async def test_hundreds_of_hung_calls_stall_nothing():
    release = threading.Event()
    hung = tool_of(lambda: release.wait(), name="hang", repeatable=True)
    calls = [asyncio.create_task(hung.call({}, None)) for _ in range(300)]
    await asyncio.sleep(0)
    try:
        is_daemon = tool_of(lambda: threading.current_thread().daemon, name="quick")
        assert await is_daemon.call({}, None) == "true"  # So it cannot hold up the exit either.
        assert await asyncio.to_thread(int, "1") == 1
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        assert all(call.cancelled() for call in calls)
    finally:
        release.set()


async def test_a_folders_files_are_tools_and_may_import_each_other(toolbox, tmp_path):
    (tmp_path / ".draft.py").write_text("not python")
    files = {
        "_rates": "X = 2",
        "_broken": "not python",
        "a": "from twice import twice",
        "twice": f"{HEADER}from _rates import X\n@register_tool\ndef twice(n: int): return n * X",
        "email": f"{HEADER}import email.utils\n@register_tool\ndef mail(): return email.__name__",
        "hosted": """
            from contextlib import asynccontextmanager
            from perdure import register_tool
            @asynccontextmanager
            async def open_tools(settings, database):
                yield [register_tool(name="where")(lambda: settings.tools.name)]
        """,
    }
    async with toolbox(**files) as tools:
        assert await tools["twice"].call({"n": 4}, None) == "8"
        assert tools["twice"].info.origin == "twice.py"
        assert await tools["mail"].call({}, None) == "email"
        assert await tools["where"].call({}, None) == tmp_path.name
        done = tools["task_complete"]
        assert (done.terminal, done.repeatable) == (True, True)
        assert await done.call({"answer": "42"}, None) == "42"
    assert "twice" not in sys.modules


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("import no_such_module", "line 2. ModuleNotFoundError.*Fix it"),
        ("def (", "SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("@register_tool\ndef task_complete(): ...", "Rename one"),
        ("@register_tool\ndef f(limit): ...", "'limit' has no type. Annotate it"),
        ("@register_tool\ndef f(*names: str): ...", "cannot be passed by name"),
        ("@register_tool\ndef f(a: 'Missing'): ...", "Import its type"),
        ("class Odd: ...\n@register_tool\ndef f(a: Odd): ...", "no JSON form"),
        ("@register_tool(name='a.b')\ndef f(): ...", "Give it a name"),
        ("@register_tool(timeout=0)\ndef f(): ...", "above 0"),
        ("@register_tool(parameters={'required': 1})\ndef f(args): ...", "Schema is wrong"),
        ("@register_tool(parameters={})\ndef f(a, b, c): ...", r"\(args, ctx\)"),
    ],
)
async def test_a_mistake_in_a_file_stops_the_start_with_its_remedy(toolbox, source, remedy):
    with pytest.raises(Misconfigured, match=rf"mine\.py.*{remedy}"):
        async with toolbox(mine=HEADER + source):
            pass


async def test_the_manuals_example_works(toolbox, make_context):
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    ctx = await make_context(context={"customer": "ada"})
    async with toolbox(orders=example) as tools:
        assert await tools["list_orders"].call({}, ctx) == '{"A-1":120.0,"A-2":35.5}'
        assert await waits(tools["refund"], {"order": "A-1", "amount": 60})
        assert "Refunded" in await tools["refund"].call({"order": "A-2", "amount": 5}, ctx)
        with pytest.raises(ToolError, match="no order"):
            await tools["refund"].call({"order": "B-1", "amount": 5}, ctx)
