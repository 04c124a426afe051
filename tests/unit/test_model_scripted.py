"""The scripted model, as the SDK's own typed client sees it."""

import openai
import pytest

from perdure.testing.model import ScriptedModel, call

ASK = {"role": "user", "content": "Hello"}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "done"}


def called(name="search", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}


@pytest.fixture
async def server():
    async with ScriptedModel() as server:
        yield server


@pytest.fixture
async def sdk(server):
    async with openai.AsyncOpenAI(base_url=server.url, api_key="unused", max_retries=0) as sdk:
        yield sdk


async def test_both_apis_answer_whole_and_streamed(server, sdk):
    server.respond(lambda request: ["Hel", "lo", call("search", q=request.text)])
    async with sdk.chat.completions.stream(model="m", messages=[ASK]) as stream:
        streamed = await stream.get_final_completion()
    for reply in (streamed, await sdk.chat.completions.create(model="m", messages=[ASK])):
        message = reply.choices[0].message
        assert message.content == "Hello"
        assert message.tool_calls[0].function.arguments == '{"q":"Hello"}'
    async with sdk.responses.stream(model="m", input="Hello") as stream:
        streamed = await stream.get_final_response()
    for reply in (streamed, await sdk.responses.create(model="m", input="Hello")):
        assert (reply.output_text, reply.output[1].arguments) == ("Hello", '{"q":"Hello"}')
    assert [request.finished for request in server.requests] == [True] * 4


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([RESULT], "follows no call"),
        ([called()], "no result"),
        ([called(), ASK, RESULT], "no result"),
        ([called(name="a.b"), RESULT], "Invalid name"),
        ([called(arguments="{"), RESULT], "not a JSON object"),
        ([called(), RESULT], "no reply for request 1"),
    ],
)
async def test_what_a_provider_would_refuse_is_refused(sdk, history, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        await sdk.chat.completions.create(model="m", messages=[ASK, *history])


async def test_a_mistake_in_a_responder_is_shown_and_not_retried(server, sdk):
    server.keep_requests = False
    server.respond(lambda request: request.results[0])
    with pytest.raises(openai.BadRequestError, match="IndexError"):
        await sdk.chat.completions.create(model="m", messages=[ASK])
    assert (server.count, server.requests) == (1, [])
