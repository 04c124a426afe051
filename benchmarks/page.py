"""How fast the page opens and scrolls a long run: `python -m benchmarks.page [--steps N]`.

Each step is a turn with a sentence of text and a result of 4,000 characters. Every opening is a
first visit, with nothing cached, in headless Chromium with no GPU.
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
# From the start of navigation until a frame with the first step is painted, and one with all.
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
        openings = []
        for _ in range(OPENINGS):
            if browser.contexts:
                await browser.contexts[0].close()
            page = await browser.new_page(viewport={"width": 1440, "height": 900})
            await page.add_init_script(OPENED.replace("STEPS", str(steps)))
            await page.goto(f"{http.base_url}/runs/{run.run_id}")
            openings.append(await page.evaluate("window.opened"))
        frames = await page.evaluate(SCROLL, PIXELS_A_FRAME)
        if await page.locator(".card").count() != steps or not await card(page, steps).is_visible():
            raise SystemExit(f"The page does not show all {steps:,} steps.")

    for name, times in zip(("the first", "all"), zip(*openings, strict=True), strict=True):
        print(
            f"Opening, until {name} of {steps:,} steps: median {statistics.median(times):.0f} ms, "
            f"slowest {max(times):.0f} ms of {OPENINGS}"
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
