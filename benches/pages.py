"""Opens each page of the dashboard in a new browser context, and times its first panel and its last."""

import shutil
import statistics
import sys
import urllib.parse

from playwright.sync_api import Browser, sync_playwright

ROUNDS = 5
MAX_SECONDS = 1.0
# By the page's own clock, which starts with the navigation.
WATCH = """
new MutationObserver(() => {
  if (document.querySelector("[data-state=ready]")) window.first ??= performance.now();
  if (window.first && !document.querySelector(".loading")) window.last ??= performance.now();
}).observe(document, {childList: true, subtree: true, attributes: true});
"""


def load(browser: Browser, url: str) -> tuple[float, float]:
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(WATCH)
        page.goto(url)
        while not page.evaluate("window.last || document.querySelector('.failure') !== null"):
            page.wait_for_timeout(100)
        if failures := page.locator(".failure").all_inner_texts():
            raise SystemExit(f"{url}: {failures}")
        first, last = page.evaluate("[window.first / 1000, window.last / 1000]")
        return first, last


def main(url: str) -> bool:
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found)
        query = {"query": "SELECT example_session AS id FROM last_findings LIMIT 1"}
        session = urllib.parse.quote(browser.new_context().request.post(f"{url}/v1/sql", data=query).json()[0]["id"])
        pages = ["health", "health&range=7d", "sessions", "sessions&list=slowest", "sessions&list=low_scores"]
        pages += [
            f"session&id={session}",
            "changes",
            "suggestion&id=s1",
            "cost",
            "cost&by=tenant,model",
            "capacity",
            "sql",
        ]
        print(f"The median of {ROUNDS} loads, in seconds\n{'':40}{'first panel':>12}{'all panels':>12}")
        slowest = 0.0
        for page in pages:
            loads = [load(browser, f"{url}/?page={page}") for _ in range(ROUNDS)]
            first, last = (statistics.median(times) for times in zip(*loads, strict=True))
            print(f"{page:40}{first:12.2f}{last:12.2f}", flush=True)
            slowest = max(slowest, last)
        return slowest <= MAX_SECONDS


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
