import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.programs import launch_chromium

PATIENCE_MS = 60_000


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await launch_chromium(playwright)


@pytest_asyncio.fixture(loop_scope="module")
async def new_page(browser):
    """Opens pages, each in a browser profile of its own. A script error or a CSP breach fails the test."""
    contexts, faults, unanswered = [], [], set()

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async def new_page(locale="en-US", **options):
        contexts.append(context := await browser.new_context(locale=locale, **options))
        context.set_default_timeout(PATIENCE_MS)
        page = await context.new_page()
        page.on("pageerror", lambda error: "app.js" in (error.stack or "") and faults.append(error.stack))
        page.on("console", on_console)
        page.on("request", lambda request: unanswered.add(request))
        for ending in ("requestfinished", "requestfailed"):
            page.on(ending, lambda request: unanswered.discard(request))
        return page

    yield new_page
    for request in unanswered:  # shown if the test fails: it tells a stuck server from a stuck page
        print("Unanswered:", request.method, request.url)
    for context in contexts:
        await context.close()
    if faults:
        pytest.fail("\n".join(faults))
