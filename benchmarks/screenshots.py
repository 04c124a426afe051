"""Take the README's picture: `python -m benchmarks.screenshots`. The model is scripted.

With `--all FOLDER`, instead take every view and state: light, dark and at the width of a phone.
"""

import argparse
import asyncio
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import showcase
from perdure.testing import ScriptedModel, call, fail
from perdure.testing.client import scripted_client
from tests.browsing import button, card, open_browser
from tests.serving import serving
from tests.support import TOOLS, Ledger, waiting

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "page.png"
LOOKS = {"light": (1440, 1000), "dark": (1440, 1000), "phone": (390, 844)}
TOKEN = "only-for-these-pictures"
BOOKS = "SELECT name, price, in_stock\nFROM products\nWHERE category = 'books'\nORDER BY price"
PAYMENT = "rate = 0.042 / 12  # a month\nprint(round(320_000 * rate / (1 - (1 + rate) ** -300), 2))"


class Studio:
    def __init__(self, client, model, page, folder):
        self.client, self.model, self.page, self.folder = client, model, page, folder

    async def take(self, name, ready):
        await self.page.wait_for_selector(ready)
        for look, (width, height) in LOOKS.items() if self.folder else ():
            await self.page.set_viewport_size({"width": width, "height": height})
            await self.page.emulate_media(color_scheme="dark" if look == "dark" else "light")
            await self.page.screenshot(path=self.folder / f"{name}-{look}.png", scale="css")
        await self.page.set_viewport_size({"width": 1440, "height": 1000})

    async def start(self, goal, *replies, **fields):
        self.model.script(*replies)
        run = await self.client.start(goal, **fields)
        await self.page.goto(f"/runs/{run.run_id}")
        return run.run_id

    async def empty_views(self):
        for name, path, ready in [
            ("start", "/", ".examples"),
            ("stats-empty", "/stats", ".empty"),
            ("missing", "/runs/none", ".blank"),
        ]:
            await self.page.goto(path)
            await self.take(name, ready)

    async def agents(self, ledger):
        await self.start("Summarise last week's returns", fail(401, "Incorrect API key."))
        await self.take("failed", ".notice[data-tone=bad]")
        await button(self.page, "Resume").click()
        await self.take("resume", "dialog")

        refund = [0.3, "The order arrived damaged, so I will refund it.", call("pay", amount=84.5)]
        run = await self.start("Refund order 4417 if it qualifies", refund, context=ledger.context)
        await waiting(self.client, run)
        await self.take("waiting", ".approval")
        await self.page.context.set_offline(True)
        await self.take("offline", "text=Reconnecting")
        await self.page.context.set_offline(False)

        plan = call("plan", questions=["Which sites flood?", "What would a wall cost?"])
        topic = "Where should the new boatyard go?"
        run = await self.start(topic, plan, kind="research", approve=["plan"])
        await self.take("plan", ".plan-editor")
        await self.client.cancel(run)

        work = [call("db_query", sql=BOOKS), call("code_execution", code=PAYMENT)]
        await self.start(
            "Find the cheapest book in stock, and work out my monthly mortgage payment",
            [0.4, "These are independent, so I will do both at once.", *work],
            [0.3, "The cheapest book is **Clean Code**, at 33.99. You pay **1,724.62** a month."],
        )
        await self.page.wait_for_selector(".prose strong")
        for number in (1, 2):
            await card(self.page, number).locator("summary").click()
        await self.take("agent", ".table")

    async def research(self):
        papers = showcase.DOCUMENTS.items()
        ids = [(await self.client.documents.add(name, text.encode())).id for name, text in papers]
        researcher = self.model.respond(showcase.Researcher())
        if not self.folder:
            researcher.gates["research"].set()
            researcher.gates["synthesize"].set()
        await self.start(showcase.GOAL, kind="research", documents=ids)
        for stage, gate in researcher.gates.items():
            if not gate.is_set():
                await self.take(f"running-{stage}", f".draft[data-stage={stage}]")
                gate.set()
        await self.take("report", ".cite")
        await self.page.locator(".cite").nth(2).click()
        await self.take("source", ".source mark")

    async def afterwards(self):
        await self.page.keyboard.press("Escape")
        await button(self.page, "Replay").click()
        await self.page.get_by_role("slider").fill("5")
        await self.take("replay", ".current")
        await self.page.goto("/stats")
        await self.take("stats", ".tiles")
        await self.page.goto("/")
        await self.page.get_by_label("Research", exact=True).check()
        await self.page.get_by_text("Limits and options").click()
        files = [("minutes.md", b"The harbour board met."), ("scan.txt", b"")]
        await self.page.locator("[type=file]").set_input_files(
            [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files]
        )
        await self.take("options", ".refused")

    async def guarded_and_without_a_model(self):
        async with scripted_client(None, api_token=TOKEN) as client, serving(client) as http:
            await self.page.goto(str(http.base_url))
            await self.take("token", "dialog")
            await self.page.get_by_label("API token").fill(TOKEN)
            await button(self.page, "Sign in").click()
            await self.take("no-model", ".notice")


async def main(folder, ledger):
    async with (
        ScriptedModel() as model,
        scripted_client(model, tools=TOOLS, model_prices={"scripted": (1, 4)}) as client,
        serving(client) as http,
        open_browser() as browser,
    ):
        page = await browser.new_page(
            base_url=str(http.base_url), device_scale_factor=1.5, reduced_motion="reduce"
        )
        studio = Studio(client, model, page, folder)
        await studio.empty_views()
        await studio.agents(ledger)
        await studio.research()
        await page.set_viewport_size({"width": 1440, "height": 940})
        await page.evaluate("scrollTo(0, 0)")
        await page.screenshot(path=folder / "readme.png" if folder else PICTURE)
        if folder:
            await studio.afterwards()
            await studio.guarded_and_without_a_model()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # Some faults are scripted.
    folder = parser.parse_args().all
    with TemporaryDirectory() as scratch:
        asyncio.run(main(folder, Ledger(Path(scratch))))
    print(f"Saved in {folder or PICTURE}")
