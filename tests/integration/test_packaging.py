"""The wheel, built from the sdist of a clean copy, and used far from the checkout."""

import asyncio
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import aiohttp
import pytest

from perdure.local.ports import free_port
from perdure.testing import call
from tests.support import environment, eventually, researcher

ROOT = Path(__file__).parents[2]
TOOL_FILE = '''
import perdure


@perdure.register_tool
def locate() -> str:
    """Say where Perdure is installed."""
    return perdure.__file__
'''


@pytest.fixture(scope="module")
def tracked():
    """With new files too, so that one that would not ship is caught before it is committed."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [name for name in names if name and (ROOT / name).exists()]


@pytest.fixture(scope="module")
def wheel(tracked, tmp_path_factory):
    copy = tmp_path_factory.mktemp("clone")
    for name in tracked:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=copy, check=True)
    return next(copy.glob("dist/*.whl"))


def test_the_wheel_is_the_tracked_files_under_the_one_name_perdure(wheel, tracked):
    expected = {
        f"perdure/{name.removeprefix('perdure/')}"
        for name in tracked
        if name.startswith(("perdure/", "activities/", "api/", "workflows/"))
        and not (ROOT / name).is_symlink()
    }
    with ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == expected
    assert {".typed", ".sql", ".md", ".html", ".js"} <= {Path(name).suffix for name in shipped}


@pytest.fixture
def installed(wheel, tmp_path):
    """An environment with the wheel. It borrows our dependencies, but none of our .pth files."""
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-compile", wheel]
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    subprocess.run([*pip, *install], check=True)
    [packages] = prefix.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return prefix


async def test_the_installed_wheel_runs_both_workflows_a_tool_file_and_the_page(
    installed, make_settings, model, web, tmp_path
):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/locate.py").write_text(TOOL_FILE)
    web.page("/pumps", "<p>Heat pumps move heat from cold air into a warm house. They hum.</p>")
    model.script(call("locate"), "Found")
    model.respond(researcher(["How do heat pumps move heat?"]))
    settings = make_settings(tools=tmp_path / "tools", port=free_port())
    log = tmp_path / "up.log"
    with log.open("wb") as file:
        up = await asyncio.create_subprocess_exec(
            installed / "bin/perdure", "up", env=environment(settings), cwd=tmp_path, stderr=file
        )
    try:
        await eventually(lambda: up.returncode or f":{settings.port}" in log.read_text())
        assert up.returncode is None, log.read_text()
        base = f"http://127.0.0.1:{settings.port}"
        async with aiohttp.ClientSession(base, raise_for_status=True) as http:

            async def get(path):
                return await (await http.get(path)).text()

            for kind in ("agent", "research"):
                await http.post(
                    "/api/runs", json={"goal": "Pumps", "kind": kind, "run_id": f"wheel-{kind}"}
                )
                await get(f"/api/runs/wheel-{kind}/stream")

            assert str(installed) in await get("/api/runs/wheel-agent")
            assert "into a warm house" in await get("/api/runs/wheel-research/export?format=html")
            assets = re.findall(r'"(/static/[^"]+)"', await get("/"))
            assert assets
            assert all([await get(asset) for asset in assets])
    finally:
        if up.returncode is None:
            up.kill()
        await up.wait()
