"""A server in a thread, and Chromium to look at it. The benchmark and the screenshots use them too."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager

from playwright.sync_api import sync_playwright

import chronograph as cg
from chronograph.ui.server import serving

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser:
        yield browser


@contextmanager
def served(name, url, token=None, sql_megabytes=1000):
    """Yields the page's address."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)

    def call(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    with cg.connect(name, url) as g:
        thread.start()
        try:
            yield call(stack.enter_async_context(serving(g, "127.0.0.1", [0], token, sql_megabytes)))
        finally:
            call(stack.aclose())
            call(loop.shutdown_default_executor())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def answered(page):
    """Wait until the page has nothing left to ask."""
    page.wait_for_selector("body[aria-busy=false]")
