"""docker-compose.yml, as Compose itself reads it, and its commands run as plain processes."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import aiohttp
import asyncpg
import psutil
import pytest
from yarl import URL

from perdure import worker as serving
from perdure.local import programs, temporal
from perdure.local.ports import free_port
from perdure.settings import Settings
from perdure.testing import call
from tests.integration.test_temporal_ports import (
    BLOCKED_BY_BROWSERS,
    FOREIGN_PAGES,
    WORKFLOWS,
    listening,
)
from tests.support import TOOLS, eventually

ROOT = Path(__file__).parents[2]
ONE_OFF = {"secrets", "temporal-schema", "temporal-namespace"}


@pytest.fixture(scope="module")
async def compose():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(programs.VERSIONS, "docker-compose", "5.5.1")
        return await programs.programs(Settings(), "docker-compose") / "bin" / "docker-compose"


@pytest.fixture
def services(compose, tmp_path):
    """The services of a fresh clone whose .env is .env.example and these variables."""

    def read(**variables):
        shutil.copy(ROOT / "docker-compose.yml", tmp_path)
        shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
        lines = [f"{name}={value}" for name, value in variables.items()]
        (tmp_path / ".env").write_text("\n".join([(ROOT / ".env.example").read_text(), *lines]))
        done = subprocess.run(
            [compose, "config", "--format=json"], cwd=tmp_path, env={}, capture_output=True
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)["services"]

    return read


def test_the_defaults_are_pinned_private_and_checked(services):
    for name, service in services().items():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert name in ONE_OFF or ("healthcheck" in service and "restart" in service)
        assert name == "postgres" or service["cap_drop"] == ["ALL"]
        for variable, value in service["environment"].items():
            assert not (re.search("(PASSWORD|PWD|TOKEN|KEY)$", variable) and value)
        for mount in service.get("volumes", []):
            assert mount["type"] == "volume" or Path(mount["source"]).exists()
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.M)


def test_keys_reach_only_the_workers(services):
    keys = dict.fromkeys(("OPENAI_API_KEY", "TAVILY_API_KEY", "PERDURE_WEBHOOK_SECRET"), "hush")
    found = services(**keys)
    assert [name for name, service in found.items() if "hush" in str(service)] == ["worker"]
    assert keys.items() <= found["worker"]["environment"].items()


def test_workers_scale_and_have_time_to_finish_their_calls(services):
    worker = services()["worker"]
    assert not {"ports", "container_name"} & worker.keys()
    minutes, seconds = map(int, re.fullmatch(r"(\d+)m(\d+)s", worker["stop_grace_period"]).groups())
    assert 60 * minutes + seconds > serving._GRACE.total_seconds()


class Engine:
    """Runs a service with its own command and environment, and folders in place of its volumes."""

    def __init__(self, services, folder, addresses, path):
        self.services, self._folder, self._addresses, self._path = services, folder, addresses, path
        self._started = []
        self.log = folder / "services.log"

    async def start(self, name, command=None, **ports):
        service, root = self.services[name], self._root(name)
        tops = {Path(mount["target"]).parts[1] for mount in service.get("volumes", [])}

        def here(text):
            for address, ours in (self._addresses | ports).items():
                text = text.replace(address, str(ours))
            return re.sub(rf"^(?=/({'|'.join(tops)})\b)", str(root), text)

        variables = {key: here(value) for key, value in service["environment"].items()}
        if "build" in service:
            image = re.search(r"^ENV (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1]
            variables = dict(pair.split("=") for pair in image.split()) | variables
        home = root / "home/perdure"
        home.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *map(here, command or service["entrypoint"] or service["command"]),
                env={"PATH": self._path, "HOME": str(home), **variables},
                cwd=home,
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        return process

    async def run(self, name, command=None):
        assert await (await self.start(name, command)).wait() == 0, self.log.read_text()

    async def is_healthy(self, name, process, ports):
        assert process.returncode is None, self.log.read_text()
        if not psutil.Process(process.pid).net_connections("tcp"):  # Cheaper than the check.
            return False
        _, *check = self.services[name]["healthcheck"]["test"]
        return await (await self.start(name, check, **ports)).wait() == 0

    def volume(self, name):
        return self._folder / "volumes" / name

    async def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
            await process.wait()

    def _root(self, name):
        root = self._folder / "containers" / name
        for mount in [] if root.exists() else self.services[name].get("volumes", []):
            source, target = self.volume(mount["source"]), root / mount["target"][1:]
            if mount["type"] == "volume":
                source.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source)
        return root


@pytest.fixture
async def engine(services, stack, model, web, tmp_path):
    # An .env written for the host: Compose must not let it split the workers from the API.
    for_the_host = {"PERDURE_DATABASE_URL": "postgresql://127.0.0.1:1/", "PERDURE_PORT": 8123}
    found = services(
        TEMPORAL_NAMESPACE="shop", PERDURE_TOOLS=TOOLS, **model.env, **web.env, **for_the_host
    )
    addresses = {
        "postgres:5432": f"127.0.0.1:{URL(stack.database_url).port}",
        "temporal:7233": stack.temporal_address,
        "0.0.0.0": "127.0.0.1",
    }
    servers = [psutil.Process(pid).cmdline()[0] for pid in stack.pids().values()]
    folders = [str(Path(program).parent) for program in (sys.executable, *servers)]
    engine = Engine(found, tmp_path, addresses, os.pathsep.join([*folders, os.defpath]))
    yield engine
    await engine.close()


async def test_web_pages_reach_temporal_only_through_the_proxy(engine, stack):
    ui, name = engine.services["temporal-ui"], "temporal-ui-proxy"
    ui_port = int(ui["environment"]["TEMPORAL_UI_PORT"])
    assert "ports" not in ui
    assert ui_port in BLOCKED_BY_BROWSERS
    # The embedded server stands in for the image's, and is shown to obey this setting.
    config = (ROOT / "deploy/temporal-dynamic-config.yaml").read_text()
    assert f'frontend.httpAllowedHosts:\n  - value: ["{temporal._API_HOST}"]' in config

    (unguarded,) = (url for url in listening(stack) if url.port in BLOCKED_BY_BROWSERS)
    url = URL(f"http://127.0.0.1:{free_port()}")
    addresses = {"8233": url.port, f"http://temporal-ui:{ui_port}": unguarded}
    proxy = await engine.start(name, **addresses)
    await eventually(partial(engine.is_healthy, name, proxy, addresses))
    async with aiohttp.ClientSession(url) as http:
        assert (await http.get(WORKFLOWS)).status == 200
        for headers in FOREIGN_PAGES:
            assert (await http.get(WORKFLOWS, headers=headers(url))).status == 403


async def test_two_apis_and_two_workers_start_at_once_on_an_empty_database(engine, stack, model):
    await engine.run("secrets")
    token = (engine.volume("perdure-secrets") / "PERDURE_API_TOKEN").read_text()
    setup = "/docker-entrypoint-initdb.d/databases.sql"
    await engine.run("postgres", ["psql", "-v", "ON_ERROR_STOP=1", "-f", setup, stack.database_url])
    await engine.run("temporal-namespace")
    for name in ("secrets", "temporal-namespace"):  # As at every later start.
        await engine.run(name)

    # Containers have a network each, where these processes need a port each.
    plan = [("api", {"8000": free_port()}) for _ in range(2)]
    plan += [("worker", {"9100": free_port()}) for _ in range(2)]
    started = await asyncio.gather(*(engine.start(name, **ports) for name, ports in plan))
    for (name, ports), process in zip(plan, started, strict=True):
        await eventually(partial(engine.is_healthy, name, process, ports), timeout=120)
    first, second = (f"http://127.0.0.1:{ports['8000']}/api/runs" for _, ports in plan[:2])

    model.script(
        [
            call("code_execution", code="print(6 * 7)"),
            call("db_query", sql="SELECT count(*) FROM products WHERE category = 'books'"),
            call("echo", text="from /tools"),
        ],
        "Done",
    )
    async with aiohttp.ClientSession() as http:
        assert (await http.post(first, json={"goal": "Try"})).status == 401
        http.headers["Authorization"] = f"Bearer {token}"
        run_id = (await (await http.post(first, json={"goal": "Try"})).json())["run_id"]
        events = await (await http.get(f"{second}/{run_id}/stream")).text()
        run = await (await http.get(f"{second}/{run_id}")).json()

    assert re.findall(r"^event: (\w+)", events, re.M)[-1] == "done"
    assert (run["status"], run["final_answer"], model.count) == ("completed", "Done", 2)
    assert [step["status"] for step in run["steps"]] == ["completed"] * 4
    assert run["steps"][0]["tool_result"].strip() == "42"
    describe = ["temporal", "workflow", "describe", "--namespace=shop", f"--workflow-id={run_id}"]
    await engine.run("temporal-namespace", describe)
    assert len(token) == 64
    assert token not in engine.log.read_text()
    assert "http://localhost:8123" in engine.log.read_text()
    assert not list(engine.volume("worker-cache").rglob("programs")), "A worker downloaded"

    url = URL((engine.volume("perdure-secrets") / "PERDURE_DATABASE_URL").read_text().strip())
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await asyncpg.connect(str(url.with_path("temporal")))

    for process in started:
        process.terminate()
    assert [await process.wait() for process in started] == [0] * 4
