"""How fast the page opens and scrolls a long run: `python -m benchmarks.page [--steps N]`.

Each step is a turn with a sentence of text and a result of 4,000 characters. The run is opened by
its address, with nothing cached, and by a click in the history. Chromium is headless, with no GPU.
"""

import argparse
import asyncio
import statistics
from pathlib import Path

from perdure.testing import ScriptedModel, call
from perdure.testing.client import scripted_client
from tests.browsing import card, open_browser
from tests.serving import serving
from tests.support import TOOLS

LENGTHEN = Path(__file__).with_suffix(".sql").read_text()
OPENINGS = 7
PIXELS_A_FRAME = 120
# When a frame with the first step has been painted, and when one with the last.
OPENED = """
const painted = (step) => new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    if (!document.querySelector(`.card[data-step="${step}"]`)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }).observe(document, { childList: true, subtree: true });
});
window.opened = Promise.all([painted(1), painted(STEPS)]);
"""
CLICK = """async (link) => {
  const start = performance.now();
  link.click();
  return (await window.opened).map((time) => time - start);
}"""
SCROLL = """async (pixels) => {
  const frames = [];
  let last = await new Promise(requestAnimationFrame);
  while (scrollY + innerHeight < document.documentElement.scrollHeight - 1) {
    scrollBy(0, pixels);
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
  }
  return frames;
}"""


async def main(steps):
    async with (
        ScriptedModel() as model,
        scripted_client(model, tools=TOOLS) as client,
        serving(client) as http,
        open_browser() as browser,
    ):
        model.script(["I will read the next record.", call("echo", text="word ", times=800)], "Ok")
        run = await client.run("Read every record")
        await client.database.pool.execute(LENGTHEN, run.run_id, steps)
        visits, clicks = [], []
        for _ in range(OPENINGS):
            if browser.contexts:
                await browser.contexts[0].close()
            page = await browser.new_page(viewport={"width": 1440, "height": 900})
            await page.add_init_script(OPENED.replace("STEPS", str(steps)))
            await page.goto(f"{http.base_url}/runs/{run.run_id}")
            visits.append(await page.evaluate("window.opened"))
            await page.goto(str(http.base_url))
            clicks.append(await page.locator(".history a").evaluate(CLICK))
        frames = await page.evaluate(SCROLL, PIXELS_A_FRAME)
        if await page.locator(".card").count() != steps or not await card(page, steps).is_visible():
            raise SystemExit(f"The page does not show all {steps:,} steps.")

    for way, openings in {"by its address": visits, "from the history": clicks}.items():
        first, last = (statistics.median(times) for times in zip(*openings, strict=True))
        print(
            f"Opening {steps:,} steps {way}: the first at {first:.0f} ms, all at {last:.0f} ms "
            f"(medians of {OPENINGS})"
        )
    centiles = statistics.quantiles(frames, n=100)
    print(
        f"Scrolling to the end at {PIXELS_A_FRAME} px a frame: {len(frames):,} frames, median "
        f"{centiles[49]:.1f} ms, p95 {centiles[94]:.1f} ms, p99 {centiles[98]:.1f} ms, "
        f"slowest {max(frames):.1f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    asyncio.run(main(parser.parse_args().steps))
