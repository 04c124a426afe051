import asyncio
import os
import re
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from temporalio.testing import ActivityEnvironment

from perdure.offload import PROCESSES, Crashed, offload

# Makes a file named for its process, then never ends.
SPIN = "import os; open(os.path.join({!r}, str(os.getpid())), 'w').close()\nwhile True: pass"
SLEEP = SPIN.replace("pass", "__import__('time').sleep(1)")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def spinning(folder):
    return [int(file.name) for file in Path(folder).iterdir()]


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def script(folder, body, **options):
    file = folder / "script.py"
    file.write_text(f"import asyncio, os\nfrom perdure.offload import offload\n{body}")
    return await asyncio.create_subprocess_exec(sys.executable, file, **options)


async def test_a_job_runs_in_another_process_and_its_errors_come_back():
    assert await offload(os.getpid) != os.getpid()
    assert await offload(print, "noise") is None
    with pytest.raises(ValueError, match="invalid literal"):
        await offload(int, "x")


async def test_a_crash_costs_only_its_own_job():
    crash, result = await asyncio.gather(
        offload(os._exit, 9), offload(pow, 2, 5), return_exceptions=True
    )
    assert isinstance(crash, Crashed)
    assert result == 32


async def test_cancelled_jobs_die_and_free_their_places(tmp_path):
    code = SPIN.format(str(tmp_path))
    jobs = [asyncio.create_task(offload(exec, code)) for _ in range(PROCESSES + 1)]
    await until(lambda: len(spinning(tmp_path)) >= PROCESSES)
    for job in jobs:
        job.cancel()
    assert await offload(pow, 2, 5) == 32
    await until(lambda: all(map(ended, spinning(tmp_path))))


async def test_a_job_that_runs_too_long_is_stopped_alone_even_inside_c_code():
    endless, result = await asyncio.gather(
        offload(re.match, "(a|aa)+$", "a" * 80 + "!", timeout=0.2),
        offload(time.sleep, 0.5),
        return_exceptions=True,
    )
    assert isinstance(endless, TimeoutError)
    assert result is None


async def test_slow_jobs_do_not_hold_up_another_runs_and_queueing_is_not_timed(tmp_path):
    def start(run_id, *job, **options):
        activity = ActivityEnvironment()
        activity.info = replace(activity.info, workflow_id=run_id)
        return asyncio.create_task(activity.run(offload, *job, **options))

    slow = [start("slow", exec, SLEEP.format(str(tmp_path))) for _ in range(50)]
    queued = start("slow", pow, 2, 3, timeout=1)
    await until(lambda: len(spinning(tmp_path)) == PROCESSES)
    assert await start("other", time.sleep, 1.1) is None
    assert len(spinning(tmp_path)) == PROCESSES
    assert not queued.done()
    for job in slow:
        job.cancel()
    assert await queued == 8


async def test_a_script_needs_no_main_guard_and_its_keys_and_ctrl_c_stay_its_own(tmp_path):
    body = """import signal
signal.signal(signal.SIGINT, lambda *_: None)
print("started")
child = asyncio.run(offload(os.getpid))
os.killpg(0, signal.SIGINT)
print(asyncio.run(offload(os.getenv, "OPENAI_API_KEY")), asyncio.run(offload(os.getpid)) == child)
"""
    environment = os.environ | {"OPENAI_API_KEY": "marker"}
    process = await script(
        tmp_path, body, env=environment, stdout=asyncio.subprocess.PIPE, start_new_session=True
    )
    output, _ = await process.communicate()
    assert output.split() == [b"started", b"None", b"True"]


async def test_a_busy_child_dies_with_its_parent(tmp_path):
    (pids := tmp_path / "pids").mkdir()
    parent = await script(tmp_path, f"asyncio.run(offload(exec, {SPIN.format(str(pids))!r}))")
    await until(lambda: spinning(pids))
    parent.send_signal(signal.SIGKILL)
    await parent.wait()
    await until(lambda: ended(*spinning(pids)))
