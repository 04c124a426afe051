"""The web page, in a real browser, on the real API."""

import asyncio
import os
import re
from uuid import uuid4

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from benchmarks.page import LENGTHEN
from perdure.contracts import MAX_TURNS, RunRequest
from perdure.errors import NotFound
from perdure.local.ports import free_port
from perdure.testing import HangUp, call, fail
from tests.browsing import NO_BROWSER, button, card, find_browser, open_browser
from tests.serving import serving
from tests.support import eventually, researcher

PATIENCE = 45_000
PUMPS = "Heat pumps keep working at minus 25 degrees"
PRICES = "A heat pump costs about 9,000 euros to install"
QUESTIONS = ["At how many degrees do they keep working?", "How many euros to install?"]


@pytest.fixture(scope="module")
async def browser():
    if not find_browser() and not os.environ.get("CI"):
        pytest.skip(NO_BROWSER)
    expect.set_options(timeout=PATIENCE)
    async with open_browser() as browser:
        yield browser


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
async def tab(browser, port):
    """A tab with no server yet. An exception or a breach of the page's policy fails the test."""
    context = await browser.new_context(
        base_url=f"http://127.0.0.1:{port}", reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE)
    tab, errors = await context.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    tab.requested = []
    tab.on("request", lambda request: tab.requested.append(request.url))
    yield tab
    await context.close()
    assert errors == []


@pytest.fixture
async def serve(connect, tab, port):
    """Serves the API over a client until the test ends or `serve.stop()` is awaited."""
    running = []

    async def until_stopped(client, ready, stop):
        async with serving(client, port):
            ready.set()
            await stop.wait()

    async def serve(client):
        ready, stop = asyncio.Event(), asyncio.Event()
        running.append((asyncio.create_task(until_stopped(client, ready, stop)), stop))
        await ready.wait()

    async def stop():
        while running:
            task, event = running.pop()
            event.set()
            await task

    serve.stop = stop
    yield serve
    await stop()


@pytest.fixture
async def page(tab, client, serve):
    await serve(client)
    return tab


@pytest.fixture
def watch(tab, client):
    """Starts a run and opens its page."""

    async def watch(goal, **fields):
        run = await client.start(goal, **fields)
        await tab.goto(f"/runs/{run.run_id}")
        return run.run_id

    return watch


def status(page):
    return page.locator(".run-bar .status")


def shown_run(page):
    return page.url.rpartition("/runs/")[2]


async def send(box, text):
    await box.fill(text)
    await box.press("Enter")


async def check_accessibility(page):
    """By axe-core's rules, in the light at a desk and in the dark on a phone."""
    for scheme, width in [("dark", 375), ("light", 1280)]:
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 720})
        results = await Axe().run(page)
        assert not results.violations_count, results.generate_report()
        assert await page.evaluate("document.documentElement.scrollWidth") <= width


async def test_an_agent_is_started_and_watched_to_its_answer(page, client, model):
    thinking = asyncio.Event()
    sql = "SELECT name, 9007199254740993 AS id FROM products WHERE name = 'Clean Code'"
    calls = call("db_query", sql=sql), call("echo", text="long ", times=200)
    model.script(["Let me look", thinking, " it up.", *calls], "It is **Clean Code**.")
    await page.goto("/")
    await page.get_by_text("Limits and options").click()
    await page.get_by_label("Max turns").fill("4")
    await check_accessibility(page)

    await send(page.get_by_role("textbox", name="Goal"), "Which book?")

    await expect(page.locator(".draft")).to_have_text("Let me look")
    thinking.set()
    await expect(page.locator(".prose strong")).to_have_text("Clean Code")
    await expect(page.locator(".thought")).to_have_text(["Let me look it up."])
    assert (await client.get(shown_run(page))).request.max_iter == 4

    await page.reload()  # Now the results come clipped.
    for number in (1, 2):
        await card(page, number).locator("summary").press("Enter")
    await expect(card(page, 1).get_by_role("cell")).to_have_text(["Clean Code", "9007199254740993"])
    await expect(card(page, 1).locator("code")).to_have_text(sql)
    await expect(card(page, 2).get_by_label("Result")).to_have_text("long " * 200)
    await button(card(page, 1), "Prompt").click()
    await expect(card(page, 1).get_by_label("system")).to_have_text(
        model.requests[0].messages[0].text
    )
    await check_accessibility(page)


async def test_research_shows_its_rounds_and_a_citation_opens_its_passage(page, model, web, watch):
    web.page("cold", f"{PUMPS}.\n\nThey are common in Norway.", title="Cold weather")
    web.page("price", f"{PRICES}.", title="Prices")
    gaps = iter([["Are they common in Norway?"], []])
    respond = researcher(QUESTIONS, gaps=lambda: next(gaps))

    @model.respond
    def overreach(request):
        reply = respond(request)
        is_report = isinstance(reply, str) and reply.startswith("# Report")
        return f"{reply} Otters repair 40 chimneys a week [1]." if is_report else reply

    await watch("Heat pumps", kind="research", memory=False)

    await expect(status(page)).to_have_text("Completed")
    await expect(page.locator(".lane h4")).to_have_text([*QUESTIONS, "Are they common in Norway?"])
    left, right = [await page.locator(".lane").nth(n).bounding_box() for n in (0, 1)]
    assert left["y"] == right["y"]
    await expect(page.locator(".stage-loop")).to_have_text("2 rounds")
    await expect(page.locator("[data-progress=done]")).to_have_count(7)
    await expect(page.locator("mark.unchecked")).to_contain_text("Otters repair")
    await expect(page.locator(".answer-head")).to_contain_text("1 unchecked")

    cite = page.locator(".prose li").get_by_title("Cold weather").first
    await cite.press("Enter")
    source = page.get_by_role("complementary", name="Source")
    await expect(source.locator("mark")).to_contain_text(PUMPS)
    await expect(source).to_contain_text("They are common in Norway.")
    await page.keyboard.press("Escape")
    await expect(cite).to_be_focused()
    await cite.click()
    await expect(source.locator("mark")).to_be_visible()
    await check_accessibility(page)

    await page.get_by_role("link", name="Stats").click()
    await expect(page.get_by_role("cell", name="Round 2")).to_be_visible()
    await check_accessibility(page)


async def test_a_call_is_edited_and_approved_and_another_denied(page, model, ledger, watch):
    model.script(call("pay", amount=90), call("pay", amount=500), "Paid in part")
    await watch("Pay", context=ledger.context)

    await button(card(page, 1), "Edit").click()
    await page.get_by_label("amount").fill("sixty")
    await button(page, "Approve").click()
    await expect(card(page, 1).get_by_role("alert")).to_contain_text("amount is not valid JSON")
    await check_accessibility(page)
    ledger.hold()
    await page.get_by_label("amount").fill("60")
    await button(page, "Approve").click()
    await expect(card(page, 1)).to_have_attribute("data-status", "running")
    ledger.release()
    await expect(card(page, 1).get_by_label("Result")).to_have_text("Paid 60")

    await button(card(page, 2), "Deny").click()
    await page.get_by_label("Reason").fill("Too much")
    await button(page.get_by_role("dialog"), "Deny").click()
    await expect(page.locator(".prose")).to_have_text("Paid in part")
    assert [paid["amount"] for paid in ledger.calls("pay")] == [60]
    assert "Too much" in model.requests[-1].results[-1]


async def test_a_plan_is_edited_as_a_list(page, model, web, watch):
    model.respond(researcher(["Drop me", "Keep me"]))
    await watch("Anything", kind="research", approve=["plan"], memory=False)

    await button(page, "Remove question 1").click()
    await button(page, "Add a question").click()
    await page.keyboard.type("Mine")
    await button(page, "Approve").click()

    await expect(status(page)).to_have_text("Completed")
    assert sorted(web.searches) == ["Keep me", "Mine"]


async def test_a_run_is_forked_at_a_card_and_followed_up(page, model, watch):
    model.script(call("echo", text="a"), call("echo", text="b"), "First", "Second", "Third")
    parent = await watch("Fork me")
    await expect(page.locator(".prose")).to_have_text("First")

    await card(page, 2).locator("summary").click()
    await button(page, "Fork here").click()
    await page.get_by_label("Message").fill("Skip b")
    await button(page, "Fork").click()

    await expect(page.locator(".prose")).to_have_text("Second")
    await expect(page.get_by_role("link", name=f"Forked from {parent}")).to_be_visible()
    await expect(page.locator(".card-gist")).to_have_text(["a", "Second"])
    await expect(card(page, 1)).to_contain_text("Inherited")

    await send(page.get_by_label("Ask a follow-up"), "And then?")
    await expect(page.locator(".prose")).to_have_text("Third")
    await expect(page.locator(".message p")).to_have_text(["Skip b", "And then?"])
    await page.go_back()
    await expect(page.locator(".prose")).to_have_text("Second")


async def test_a_past_run_is_replayed_step_by_step(page, model, watch):
    model.script([call("echo", text=text) for text in "abc"], "The end")
    await page.clock.install()
    await watch("Replay me")
    await expect(page.locator(".prose")).to_have_text("The end")
    visible = page.locator(".card:visible")

    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 5"))
    await button(page, "Replay").click()
    await page.clock.run_for(1000)
    await expect(visible).to_have_count(2)
    await expect(page.locator(".prose")).to_be_hidden()
    await button(page, "Pause").click()
    await page.clock.run_for(5000)
    await expect(visible).to_have_count(2)

    await page.clock.resume()
    await page.get_by_role("slider").press("ArrowLeft")
    await expect(visible).to_have_count(1)
    await button(page, "Play").click()
    await expect(page.get_by_text("Step 4 of 4")).to_be_visible()
    await button(page, "Leave the replay").click()
    await expect(page.locator(".prose")).to_be_visible()
    await expect(visible).to_have_count(4)


async def test_a_long_run_shows_every_step_in_order(page, client, model):
    model.script(call("echo", text="again"), "Done")
    run = await client.run("Go on and on")
    await client.database.pool.execute(LENGTHEN, run.run_id, 450)
    await page.goto(f"/runs/{run.run_id}")

    await card(page, 450).locator("summary").click()
    await expect(card(page, 450).get_by_label("Result")).to_have_text("again")
    numbers = await page.locator(".card").evaluate_all("all => all.map(c => +c.dataset.step)")
    assert numbers == list(range(1, 451))


async def test_a_run_is_steered_cancelled_resumed_and_deleted(page, client, model, ledger, watch):
    model.script(call("look_up", item="a"), call("echo", text="b"), "So far", "All done")
    ledger.hold()
    run_id = await watch("Control me", max_iter=2, context=ledger.context)
    await expect(card(page, 1)).to_be_visible()
    await send(page.get_by_label("Steer the run"), "Be brief")
    await expect(page.locator(".message")).to_contain_text("not read yet")
    temporal = page.get_by_role("link", name="Temporal")
    await expect(temporal).to_have_attribute("href", client.temporal_url(run_id))

    await button(page, "Cancel").click()
    await expect(status(page)).to_have_text("Cancelled")
    ledger.release()
    await client.resume(run_id)  # From elsewhere: the page finds out by itself.
    await expect(status(page)).to_have_text("Out of turns")
    await expect(page.locator(".message")).to_have_text([re.compile("^YouBe brief$")])

    await button(page, "Resume").click()
    turns = page.get_by_label("Max turns")
    await expect(turns).to_have_value("4")  # Doubled, as the command line suggests.
    await expect(turns).to_have_attribute("max", str(MAX_TURNS))
    await expect(turns).to_have_attribute("placeholder", str(RunRequest(goal="Any").max_iter))
    await button(page.get_by_role("dialog"), "Resume").click()
    await expect(page.locator(".prose")).to_have_text("All done")

    fork = await client.wait((await client.fork(run_id)).run_id)
    await button(page, "Delete").click()
    await page.get_by_label("Also delete 1 run that forked").check()
    await button(page.get_by_role("dialog"), "Delete").click()
    await page.wait_for_url("/")
    for deleted in (run_id, fork.run_id):
        with pytest.raises(NotFound):
            await client.get(deleted)
    await page.go_back()
    await expect(page.get_by_role("heading")).to_have_text("There is no such run")


async def test_a_payment_of_unknown_outcome_says_so_to_whoever_approves_it(
    page, model, ledger, watch
):
    model.script(*[call("pay_and_drop", amount=5)] * 2)
    await watch("Pay", context=ledger.context)
    await expect(card(page, 1)).to_contain_text("Outcome unknown")
    await expect(card(page, 2)).to_contain_text("The same call in step 1 may have taken effect")


async def test_a_reload_and_a_restart_in_mid_stream_lose_and_double_nothing(
    page, client, serve, model, watch
):
    first, second, last = asyncio.Event(), asyncio.Event(), asyncio.Event()
    model.script(
        call("echo", text="a"),
        ["One 🌍 ", first, "two ", second, "three", call("echo", text="b")],
        ["Do", last, "ne"],
    )
    run_id = await watch("Reconnect")
    await expect(page.locator(".draft")).to_have_text("One 🌍")
    await page.reload()
    await expect(page.locator(".draft")).to_have_text("One 🌍")
    first.set()
    await expect(page.locator(".draft")).to_have_text("One 🌍 two")

    await serve.stop()
    await expect(page.get_by_text("Reconnecting…")).to_be_visible()
    second.set()
    await model.wait_for(3)
    await serve(client)

    await expect(page.locator(".thought")).to_have_text(["One 🌍 two three", "Do"])
    await expect(page.get_by_text("Reconnecting…")).to_be_hidden()
    last.set()
    await expect(page.locator(".prose")).to_have_text("Done")
    await expect(page.locator(".card-gist")).to_have_text(["a", "b", "Done"])

    # The history goes on asking, so its requests are a clock that is slower than a reconnect.
    page.requested.clear()
    await eventually(lambda: sum("/api/runs?" in url for url in page.requested) >= 2)
    assert not [url for url in page.requested if run_id in url]


async def test_a_retry_replaces_the_text_of_the_attempt_that_died(page, model, watch):
    dying, finishing = asyncio.Event(), asyncio.Event()
    model.script(["Hel", dying, HangUp()], ["Hello", finishing, "!"])
    await watch("Greet")
    await expect(page.locator(".draft")).to_have_text("Hel")
    dying.set()
    await expect(page.locator(".draft")).to_have_text("Hello")
    finishing.set()

    await expect(page.locator(".card-gist")).to_have_text(["Hello!"])
    await expect(card(page, 1)).to_contain_text("Attempt 2")
    await button(page, "Step 1 outlived a fault or a crash").click()
    await expect(card(page, 1).get_by_label("Text")).to_have_text("Hello!")


@pytest.mark.parametrize("proxy", ["buffers", "cuts"])
async def test_a_run_is_followed_when_streams_do_not_get_through(page, model, watch, proxy):
    await page.route("**/stream?*", lambda route: route.abort() if proxy == "cuts" else None)
    held = asyncio.Event()
    model.script([held, call("echo", text="a")], "Through")
    await watch("Behind a proxy")
    await expect(status(page)).to_have_text("Running")
    held.set()
    await expect(page.locator(".card-gist")).to_have_text(["a", "Through"])
    await expect(status(page)).to_have_text("Completed")
    await page.unroute_all(behavior="ignoreErrors")


async def test_a_start_whose_reply_is_lost_makes_one_run(page, client, model):
    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    model.script("Once")
    goal = f"Only once {uuid4().hex}"
    await page.goto("/")
    await page.get_by_role("textbox", name="Goal").fill(goal)
    await page.reload()  # The unsent goal is kept.
    await page.route("**/api/runs", lose_the_reply, times=1)
    await button(page, "Start").click()
    await expect(page.get_by_role("alert")).to_contain_text("Cannot reach the server")
    await button(page, "Start").click()
    await expect(page.locator(".prose")).to_have_text("Once")
    assert len((await client.list(q=goal)).runs) == 1


async def test_the_token_is_asked_for_once_and_never_put_in_a_url(tab, connect, serve, model):
    token, held = uuid4().hex, asyncio.Event()
    model.script(["Sec", held, "ret"])
    client = await connect(api_token=token)
    await serve(client)
    await tab.goto(f"/runs/{(await client.start('Guarded')).run_id}")

    await send(tab.get_by_label("API token"), "wrong")
    await expect(tab.get_by_role("alert")).to_contain_text("That is not the token")
    await check_accessibility(tab)
    await send(tab.get_by_label("API token"), token)
    await expect(tab.locator(".draft")).to_have_text("Sec")
    held.set()
    await tab.reload()
    await expect(tab.locator(".prose")).to_have_text("Secret")

    readable = await tab.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert token not in readable + "".join(tab.requested)


async def test_markup_stays_inert_on_the_page_and_in_an_export(page, model, web, watch, tmp_path):
    beacon, script = f"{web.url}/beacon?d=marker", "document.title='ran'"
    markup = (
        f'<img src="{beacon}" onerror="{script}"><script>{script}</script> '
        f"![picture]({beacon}) [click](javascript:{script})"
    )
    web.page("cold", f"{PUMPS}. {markup}", title=markup)
    report = f"# Report\n\n{PUMPS} [1].\n\n{markup}"
    model.respond(researcher([f"Heat pumps {markup}"], report=report))
    await watch(markup, kind="research", memory=False)

    await page.locator(".cite").first.click()
    await expect(page.locator(".source-text")).to_contain_text(markup)
    for summary in await page.locator(".card > summary").all():
        await summary.click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(markup)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export as HTML").click()
    await (await download.value).save_as(export := tmp_path / "report.html")

    for address in (None, export.as_uri()):
        if address:
            await page.goto(address)
        await expect(page.locator("body")).to_contain_text(PUMPS)
        live = "body script, img:not(.brand img), [onerror], [href^='javascript' i]"
        await expect(page.locator(live)).to_have_count(0)
        assert await page.title() != "ran"
    assert not [path for path in web.visits if "beacon" in path]


async def test_the_history_is_searched_filtered_and_paged(page, client, model, make_context):
    tag = uuid4().hex
    for number in range(31):
        await make_context(goal=f"{tag} number {number}", kind="research")
    refusal = asyncio.Event()

    @model.respond
    async def refuse(_):
        await refusal.wait()
        return fail(401, "Incorrect key.")

    await client.start(f"{tag} doomed")
    await page.goto("/stats")
    rows = page.locator(".history li")
    await expect(rows).to_have_count(30)
    await page.keyboard.press("/")
    await page.keyboard.insert_text(tag)
    await button(page, "Show older runs").click()
    await expect(rows).to_have_count(32)
    await expect(rows.last).to_contain_text("number 0")

    await page.get_by_label("Filter by kind").select_option("Agent")
    await expect(rows).to_contain_text(["Running"])
    await expect(rows).to_have_count(1)
    refusal.set()
    await expect(rows).to_contain_text(["Failed"])

    await page.set_viewport_size({"width": 375, "height": 720})
    await button(page, "History").click()
    await rows.click()
    await expect(page.locator(".notices")).to_contain_text("Check OPENAI_API_KEY")
    await expect(rows).to_be_hidden()


async def test_with_no_model_dropped_files_are_researched_offline(tab, connect, serve, web):
    await serve(await connect(openai_base_url=None))
    await tab.goto("/")
    await expect(tab.locator(".notice")).to_contain_text("OPENAI_API_KEY")
    await expect(tab.get_by_role("radio", name="Agent")).to_be_disabled()

    files = await tab.evaluate_handle(
        """text => {
            const files = new DataTransfer();
            files.items.add(new File([text], "notes.md"));
            files.items.add(new File([], "empty.txt"));
            return files;
        }""",
        f"{PUMPS}.",
    )
    await tab.locator(".start").dispatch_event("drop", {"dataTransfer": files})
    await send(tab.get_by_role("textbox", name="Goal"), "Heat pumps")
    await expect(tab.get_by_role("alert")).to_contain_text("A file could not be read")
    await button(tab, "Remove empty.txt").click()
    await button(tab, "Start").click()

    await expect(tab.locator(".prose")).to_contain_text(PUMPS)
    assert web.searches == []


async def test_research_starts_at_the_depth_that_was_chosen(page, model):
    model.respond(researcher([]))
    await page.goto("/")
    await page.get_by_text("Limits and options").click()
    await expect(page.get_by_label("Depth")).to_be_hidden()
    await page.get_by_role("radio", name="Research").check()
    await page.get_by_label("Build on earlier research").uncheck()
    await page.get_by_label("Depth").select_option("quick")
    async with page.expect_response("**/api/runs") as started:
        await send(page.get_by_role("textbox", name="Goal"), "Heat pumps")
    response = await started.value
    assert (response.ok, response.request.post_data_json["depth"]) == (True, "quick")
    await expect(page.locator(".prose")).to_contain_text("No evidence was found")


async def test_the_reference_shows_every_route_and_loads_nothing_from_elsewhere(page, port):
    paths = (await (await page.request.get("/openapi.json")).json())["paths"]
    await page.goto("/docs")
    routes = page.locator(".opblock-summary-path")
    await expect(routes).to_have_count(sum(map(len, paths.values())))
    assert set(await routes.evaluate_all("all => all.map(e => e.dataset.path)")) == set(paths)

    await page.get_by_text("Start a run", exact=True).click()
    await expect(page.get_by_text("How did the Black Death reach Europe?")).to_be_visible()
    health = page.locator("#operations-Service-check_health")
    await health.get_by_text("Check health").click()
    await button(health, "Try it out").click()
    await button(health, "Execute").click()
    await expect(health.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in page.requested)
