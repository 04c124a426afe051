import asyncio
import os
import sys

from perdure.testing import call
from tests.serving import serving

# For a longer search: FUZZ="--max-examples 100 --seed 2" pytest -s tests/test_api_schema.py
EFFORT = os.environ.get("FUZZ", "--max-examples 8 --seed 1 --phases examples,fuzzing").split()


async def test_generated_requests_get_only_documented_responses(client, model, tmp_path):
    model.respond(lambda request: "Done" if request.results else call("echo", text="a"))
    # Left to itself it would invent ids, and so meet little but 404.
    run = await client.run("Echo")
    config = tmp_path / "schemathesis.toml"
    config.write_text(
        '[[operations]]\nexclude-operation-id = "delete_a_run"\n'
        f'parameters = {{ "path.run_id" = "{run.run_id}" }}\n'
    )
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    async with serving(client) as api:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "schemathesis.cli", "--config-file", config, "run"),
            str(api.base_url.join("/openapi.json")),
            *("--checks", checks, *EFFORT),
            *("--suppress-health-check", "all", "--generation-database", "none"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        report = (await process.communicate())[0].decode()
    print(report)
    assert process.returncode == 0


async def test_every_route_is_described(connect):
    async with serving(await connect(worker=False)) as api:
        schema = (await api.get("/openapi.json")).json()
    for operations in schema["paths"].values():
        assert all(operation["description"] for operation in operations.values())
