from perdure.local.doctor import examine
from perdure.local.ports import free_port
from perdure.testing import call, fail
from tests.shell import Shell

KEY = "sk-marker-0123456789"


async def findings(settings):
    return {check.name: check async for check in examine(settings)}


async def test_a_sound_setup_passes_every_check(make_settings, model, web):
    model.script("ready", call("echo", word="ready"))
    web.page("/durable", "Durable execution outlives crashes.")
    found = await findings(make_settings(sandbox="monty"))
    names = ["servers", "tools", "model", "key", "tool calling", "search", "sandbox", "embeddings"]
    assert {name: check.status for name, check in found.items()} == dict.fromkeys(names, "ok")


async def test_each_failure_has_its_remedy_and_hides_no_other(make_settings, model, tmp_path):
    model.script("ready", "I would rather talk.")
    (tmp_path / "broken.py").write_text("import nothing_of_this_name")
    found = await findings(
        make_settings(tools=tmp_path, tavily_url=f"http://127.0.0.1:{free_port()}")
    )
    failed = {name: check.detail for name, check in found.items() if check.status == "failed"}
    assert list(failed) == ["tools", "tool calling", "search"]
    assert "broken.py" in failed["tools"]
    assert "PERDURE_MODEL" in failed["tool calling"]
    assert "--docs" in failed["search"]


async def test_having_no_model_is_a_warning(make_settings):
    found = await findings(make_settings(openai_base_url=None))
    assert [found[name].status for name in ("model", "key")] == ["warning", "skipped"]


async def test_the_command_fails_without_showing_the_key(make_settings, model, tmp_path):
    model.script(fail(401, f"{KEY} is wrong"))
    settings = make_settings(openai_api_key=KEY, temporal_address=f"127.0.0.1:{free_port()}")
    async with Shell(settings, tmp_path) as perdure:
        ended = await perdure("doctor")
    failed = [line for line in ended.out.splitlines() if line.startswith("failed")]
    assert ended.code == 1
    assert "TEMPORAL_ADDRESS" in failed[0]
    assert "OPENAI_API_KEY" in failed[1]
    assert KEY not in ended.out + ended.err
