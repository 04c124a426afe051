"""Providers' complaints, and what each one leads to."""

import time
import traceback
from email.utils import formatdate

import pytest

from perdure.activities.model import ModelError, Overflow, Passing, RateLimited, Rejected
from perdure.messages.conversation import Prompt, Usage
from perdure.testing.model import call, fail, raw
from tests.unit.test_model import HELLO, both_apis, serving

FORCED = Prompt(HELLO.messages, HELLO.tools, must_call=True)
GROQ = "on tokens per minute (TPM): {}. Upgrade at https://console.groq.com/settings/billing"
TOO_LARGE = GROQ.format("Limit 6000, Requested 9000")
USED_UP = GROQ.format("Limit 6000, Used 5000, Requested 2000. Please try again in 1m2.5s")


async def refusal(failure, **options):
    """The error that this failure becomes, after exactly one request."""
    async with serving(failure, **options) as (server, model):
        with pytest.raises(ModelError) as raised:
            await model.complete("m", FORCED, max_output=500)
    assert len(server.requests) == 1
    return raised.value


@both_apis
@pytest.mark.parametrize(
    ("failure", "kind", "named"),
    [
        (fail(401, code="invalid_api_key"), Rejected, "OPENAI_API_KEY"),
        (fail(429, code="insufficient_quota"), Rejected, "no credit"),
        (fail(402), Rejected, "no credit"),
        (fail(400, code="model_decommissioned"), Rejected, "retired. Change PERDURE_MODEL"),
        (fail(404, code="model_not_found"), Rejected, "retired. Change PERDURE_MODEL"),
        (fail(400, "gemma does not support tools"), Rejected, "does not support tools"),
        (fail(429, USED_UP, code="rate_limit_exceeded"), RateLimited, "PERDURE_MODEL_CONCURRENCY"),
        (fail(413, USED_UP, code="rate_limit_exceeded"), RateLimited, "Limit 6000"),
        *((fail(status), Passing, str(status)) for status in (408, 500, 502, 503, 529)),
    ],
)
async def test_a_refusal_is_sorted_explained_and_free(api, failure, kind, named):
    error = await refusal(failure, api=api)
    assert (type(error), error.usage) == (kind, Usage())
    assert named in str(error)


async def test_a_call_that_the_server_could_not_parse_is_a_bad_sample_that_was_paid_for():
    complaint = "Tool choice is required, but model did not call a tool"
    error = await refusal(fail(400, complaint, code="tool_use_failed", failed_generation="<f"))
    assert type(error) is Passing
    assert error.usage.input_tokens == FORCED.tokens


@both_apis
@pytest.mark.parametrize(
    ("failure", "limit"),
    [
        (fail(413, TOO_LARGE, code="rate_limit_exceeded"), 6000),
        (fail(429, TOO_LARGE, code="rate_limit_exceeded"), 6000),
        (fail(400, "Your input is too much.", code="context_length_exceeded"), None),
        (fail(400, "This model's maximum context length is 8,192 tokens.", code=400), 8192),
        (fail(400, "'max_tokens' is too large: 500. The maximum context length is 4096"), 4096),
        (fail(400, type="exceed_context_size_error", n_ctx=4096, n_prompt_tokens=9000), 4096),
        (fail(500, "Context size has been exceeded."), None),
        (fail(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200_000),
        (fail(413, "Request Entity Too Large"), None),
    ],
)
async def test_a_call_that_is_too_large_says_how_much_would_fit(api, failure, limit):
    error = await refusal(failure, api=api)
    assert (type(error), error.limit) == (Overflow, limit)
    assert "PERDURE_TOKEN_THRESHOLD" in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "86400"}, 86_400),
        ({"retry-after-ms": "800", "Retry-After": "1"}, 0.8),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"Retry-After": junk}, None) for junk in ("soon", "-1", "nan", "inf", "")),
    ],
)
@pytest.mark.parametrize("status", [429, 503])
async def test_a_valid_hint_of_when_to_retry_is_passed_on(status, headers, seconds):
    assert (await refusal(fail(status, headers=headers))).retry_after == seconds


async def test_the_hint_may_be_a_date_or_in_the_message():
    date = formatdate(time.time() + 3600, usegmt=True)
    assert 3500 < (await refusal(fail(429, headers={"Retry-After": date}))).retry_after <= 3600
    assert (await refusal(fail(429, USED_UP))).retry_after == 62.5


OLD_CAP = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
NEW_CAP = "Unrecognized request argument supplied: max_completion_tokens"


@pytest.mark.parametrize(
    ("api", "complaint", "changed"),
    [
        ("chat", OLD_CAP, {"max_tokens": None, "max_completion_tokens": 500}),
        ("chat", "`max_tokens` must be less than or equal to `256`", {"max_tokens": 256}),
        ("chat", "Unknown field: stream_options", {"stream_options": None}),
        ("chat", "Thinking mode does not support this tool_choice", {"tool_choice": None}),
        ("chat", "Tools need reasoning_effort set to 'none'.", {"reasoning_effort": "none"}),
        ("chat", "You must be verified to stream.", {"stream": None, "stream_options": None}),
        ("responses", "You must be verified to stream.", {"stream": None}),
        ("responses", "Encrypted content is not supported with this model.", {"include": None}),
        ("responses", "Unsupported parameter: 'tool_choice'", {"tool_choice": None}),
    ],
)
async def test_a_refused_option_is_changed_at_once_and_for_that_model_only(api, complaint, changed):
    reply = ["Looking.", call("search", q="x")]
    async with serving(fail(400, complaint), reply, reply, reply, api=api) as (server, model):
        for name in ("m", "m", "other"):
            message = (await model.complete(name, FORCED, max_output=500)).message
            assert (message.text, message.calls[0].arguments) == ("Looking.", '{"q":"x"}')
    refused, mended, remembered, other = (request.body for request in server.requests)
    assert {
        k: mended.get(k) for k in refused | mended if refused.get(k) != mended.get(k)
    } == changed
    assert remembered == mended
    assert other == refused | {"model": "other"}


async def test_the_output_cap_is_never_dropped_and_no_body_is_sent_twice():
    async with serving(fail(400, OLD_CAP), fail(400, NEW_CAP)) as (server, model):
        with pytest.raises(Rejected, match="max_completion_tokens"):
            await model.complete("m", HELLO, max_output=500)
    assert [request.max_output for request in server.requests] == [500, 500]


async def test_a_complaint_about_something_never_sent_is_not_answered_by_resending():
    for complaint in ("'temperature' is not supported", "'reasoning_content' is unsupported"):
        assert complaint in str(await refusal(fail(400, complaint)))


KEY = "sk-proj-MARKER0123456789abcdefTAIL"


@pytest.mark.parametrize(
    "failure",
    [
        fail(401, f"Incorrect API key provided: {KEY}."),
        fail(401, "Incorrect API key provided: sk-proj-MARK****************TAIL."),
        fail(401, "Your api key: ****TAIL is invalid"),
        fail(401, "Received key sk-...TAIL"),
        fail(500, "x " * 235 + KEY),
        fail(400, code=KEY),
        raw({"error": f"Bad key {KEY}"}),
    ],
)
async def test_a_quoted_key_appears_nowhere_in_the_error(failure):
    error = await refusal(failure, openai_api_key=KEY)
    shown = "".join(traceback.format_exception(error))
    assert "MARK" not in shown
    assert "TAIL" not in shown
    assert (error.__cause__, error.__context__) == (None, None)
