"""The dashboard, in headless Chromium. With SCREENSHOTS set to a folder, every page is also saved there."""

import csv
import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)
SCRIPT = '<script>document.title = "ran"</script><img src=x onerror="document.title = \'ran\'">'
PAGES = {
    "health": "range=5m",
    "sessions": "page=sessions",
    "slowest": "page=sessions&list=slowest",
    "low-scores": "page=sessions&list=low_scores",
    "loops": "page=sessions&list=loops",
    "session": "page=session&id=simulated-1",
    "changes": "page=changes",
    "suggestion": "page=suggestion&id=s1",
    "rejected": "page=suggestion&id=s3",
    "lessons": "page=lessons",
    "cost": "page=cost&by=agent,model&switch=large=medium",
    "capacity": "page=capacity",
    "sql": "page=sql&q=SELECT * FROM tool_health",
}


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture(scope="module")
def demo():
    command = [os.environ["RRSI"], "demo", "--stay", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        assert not faults


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title, exact=True))


def settle(page):
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)


def send(url, *records):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(url + "/v1/steps", "\n".join(map(json.dumps, records)).encode(), timeout=90).close()


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (1280, "dark"), (390, "light")])
def test_every_page_loads_and_fits(demo, page, width, theme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    for name, query in PAGES.items():
        page.goto(f"{demo['url']}/?{query}")
        settle(page)
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(300)
            page.screenshot(path=f"{folder}/{name}-{width}-{theme}.png", full_page=True)
        assert page.locator(".failure").all_inner_texts() == [], name
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        assert not re.search(r"undefined|NaN|\[object", page.locator("main").inner_text()), name
        expect(page.locator("html")).to_have_attribute("data-theme", theme)


def test_a_finding_leads_to_its_sessions_and_to_its_promotion(demo, page):
    page.goto(demo["url"])
    finding = panel(page, "Findings").get_by_role("row").filter(has_text="query timed out after 5000 ms")
    finding.locator("[data-heading=Sessions] a").click()
    panel(page, "The newest failed calls").get_by_role("link").first.click()
    expect(page.locator(".steps li").filter(has_text="sql_query")).to_contain_text("timed out after 5000 ms")
    page.go_back()
    page.go_back()
    finding.get_by_role("link", name="s1", exact=True).click()
    expect(panel(page, "1. Why it was made")).to_contain_text("timed out after 5000 ms")
    expect(panel(page, "2. What the anchors said")).to_contain_text(re.compile("utility.*At its promotion approve"))
    expect(page.locator(".panel").first).to_contain_text(re.compile("promoted.*5000 → 7500.*proven better"))
    expect(page.get_by_role("img", name="Confidence interval of timeout_rate").locator("canvas")).to_be_visible()


def test_a_chart_and_the_filters_lead_on_through_the_url(demo, page):
    page.goto(demo["url"] + "/?range=1h")
    page.get_by_label("Tool").select_option("sql_query")
    expect(page).to_have_url(re.compile(r"range=1h&tool=sql_query$"))
    page.reload()
    expect(panel(page, "By agent and tool").locator("tbody tr")).to_have_count(1)
    plot = page.get_by_role("img", name="Latency of calls").locator(".u-over")
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 50, steps=3)
    page.wait_for_timeout(100)
    page.mouse.click(box["x"] + box["width"] - 20, box["y"] + 50)
    expect(page).to_have_url(re.compile(r"page=sessions&list=slowest&tool=sql_query&since=.*&until="))


def test_a_held_suggestion_is_approved_with_the_token_and_rolled_back(demo, page):
    page.goto(demo["url"] + "/?page=changes&state=held")
    page.get_by_role("link", name="s4", exact=True).click()
    page.get_by_role("button", name="Approve").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Your name").fill("operator")
    dialog.get_by_role("button", name="Approve").click()
    expect(dialog.get_by_role("alert")).to_contain_text("needs tokens.admin")
    dialog.get_by_label("Admin token").fill(demo["dashboard"].split("=")[-1])
    dialog.get_by_role("button", name="Approve").click()
    expect(panel(page, "2. What the anchors said")).to_contain_text("released by operator (admin token)")
    # Nothing is reloaded: the page follows the rollout by itself.
    expect(panel(page, "3. What the sessions showed")).to_contain_text("of new sessions get it")

    other = page.context.new_page()
    other.goto(demo["dashboard"].replace("range=5m", "page=suggestion&id=s1"))
    other.get_by_role("button", name="Roll back").click()
    assert "token" not in other.url
    other.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(other.get_by_role("dialog")).to_contain_text("s4 is being tried on top of s1")
    other.close()

    page.get_by_role("button", name="Roll back").click()
    dialog.get_by_label("Why").fill("too wordy")
    dialog.get_by_role("button", name="Roll back").click()
    expect(page.locator(".panel").first).to_contain_text("rolled back by operator (admin token): too wordy")


def test_a_query_runs_points_at_its_fault_and_downloads(demo, page):
    page.goto(demo["url"] + "/?page=sql")
    editor = page.get_by_label("Query")
    editor.fill("SELECT id,\n  nope FROM ")
    page.locator(".schema summary").get_by_text("suggestions", exact=True).click()
    page.get_by_role("button", name="Insert its name").locator("visible=true").click()
    editor.press("Control+Enter")
    expect(page.locator(".failure")).to_contain_text("line 2, column 3")
    assert editor.evaluate("text => text.value.slice(text.selectionStart, text.selectionEnd)") == "nope"

    editor.fill('SELECT \'=1+1\' AS "2", 9007199254740993 AS "1", NULL AS é')
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".results td")).to_have_text(["=1+1", "9007199254740993", "NULL"])
    page.reload()
    expect(page.locator(".results th")).to_have_text(["2", "1", "é"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["2", "1", "é"], ["'=1+1", "9007199254740993", ""]]


def test_logged_markup_and_quotes_stay_text(demo, page):
    label = "x' OR '1'='1 " + SCRIPT
    call = {"name": label, "output": SCRIPT, "is_error": True}
    steps = [{"session_id": f"{label}{n}", "step_id": 1, "agent": label, "tool_call": call} for n in range(5)]
    send(demo["url"], *steps)
    page.goto(demo["url"])
    panel(page, "By agent and tool").get_by_role("link", name=label).first.click()
    expect(panel(page, "By agent and tool").locator("tbody tr")).to_have_count(1)
    panel(page, "Findings").locator("[data-heading=Example] a").click()
    expect(page.locator(".steps pre")).to_have_text(SCRIPT)
    assert page.locator("main script, main img").count() == 0 and page.title().startswith(label)


def test_what_if_answers_or_says_why_not(demo, page):
    page.goto(demo["url"] + "/?page=cost")
    panel(page, "Spend").get_by_role("link", name="support").click()
    for switch, answer in [("medium=nope", "`nope` has no price"), ("medium=small", "in place of")]:
        page.get_by_label("Switch a model").fill(switch)
        page.get_by_role("button", name="Work it out").click()
        expect(panel(page, "What if")).to_contain_text(answer)
    expect(page).to_have_url(re.compile("agent=support&switch=medium"))


def test_an_empty_server_asks_for_its_token_says_what_to_do_and_is_missed(server, page):
    tokens = {"reader": "reader-0123456789", "admin": "admin-01234567890"}
    server.configure("harness_config.yaml", {"tokens": tokens})
    server.start()
    page.goto(server.url)
    page.get_by_role("button", name="Enter a token").first.click()
    page.get_by_role("dialog").get_by_label("Token").fill(tokens["reader"])
    page.get_by_role("button", name="Use it").click()
    expect(page.get_by_text("No steps yet")).to_be_visible()
    for name in ["Sessions", "Changes", "Lessons", "Cost", "Capacity"]:
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        settle(page)
        assert page.locator(".failure").all_inner_texts() == [] and page.locator(".empty").count() > 0, name
    page.get_by_role("button", name="Dark").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    server.stop()
    expect(page.get_by_role("status")).to_have_text("offline")
    expect(page.locator(".failure").first).to_contain_text("rrsi does not answer")


def test_a_held_suggestion_is_rejected(server, page):
    server.configure("harness_config.yaml", {"tokens": {"admin": "admin-01234567890"}})
    server.configure("regularization.yaml", {"review": {"approval": "manual"}})
    server.start()
    server.propose({"timeout_ms": 8000})
    page.goto(server.url + "/?page=suggestion&id=s1#token=admin-01234567890")
    page.get_by_role("button", name="Reject").click()
    page.get_by_role("dialog").get_by_role("button", name="Reject").click()
    expect(page.locator(".panel").first).to_contain_text("rejected by the admin token")
    assert server.rows("SELECT decision FROM suggestions") == [["reject"]]


def test_a_lesson_is_read_as_text_approved_widened_and_withdrawn(server, page):
    server.configure("harness_config.yaml", {"tokens": {"admin": "admin-01234567890"}})
    server.start()
    lesson = {"agent": "shop", "scope": {"tenant": "north"}, "verification": "The import works", "sources": ["s7"]}
    server.post("/v1/lessons", lesson | {"when": "A module is missing", "do": SCRIPT})
    page.goto(server.url + "/?page=lessons&state=all#token=admin-01234567890")
    card = page.locator(".lesson")
    expect(card).to_contain_text(SCRIPT)
    for action, then in [("Approve", "trial.*tenant north.*30%"), ("Widen", "every tenant"), ("Withdraw", "withdrawn")]:
        card.get_by_role("button", name=action).click()
        page.get_by_role("dialog").get_by_role("button", name=action).click()
        expect(card).to_contain_text(re.compile(then))
    card.get_by_role("link", name="l1").click()
    expect(panel(page, "2. What the anchors said")).to_contain_text("released by the admin token")
    assert page.locator("main script, main img").count() == 0


def test_model_errors_and_loops_lead_to_their_sessions(server, page):
    server.start()
    steps = []
    for number in range(60):
        labels = {"agent": "shop", "model": "mid", "tenant": "acme" if number < 20 else "other"}
        call = {"error": "429 rate limit reached"} if number < 20 else {"duration_ms": 700}
        steps.append({"session_id": f"s{number}", "step_id": 1, "model_call": call} | labels)
        for step in range(2, 12 if number >= 50 else 0):
            same = {"name": "query", "input": "orders", "output": "[1]"}
            steps.append({"session_id": f"s{number}", "step_id": step, "agent": "shop", "tool_call": same})
    send(server.url, *steps)
    page.goto(server.url)
    models, findings = panel(page, "By agent and model"), panel(page, "Findings").locator("tbody tr")
    expect(models.locator("tbody td")).to_contain_text(["shop", "mid", "60", "33", "0", "20", "0"])
    expect(findings.first).to_contain_text(re.compile("model error.*shop / mid.*tenant=acme.*sessions failed"))
    findings.first.locator("[data-heading=Sessions] a").click()
    expect(panel(page, "The newest failed calls").locator("tbody tr")).to_have_count(20)
    page.go_back()
    findings.filter(has=page.locator(".badge", has_text="loop")).locator("[data-heading=Sessions] a").click()
    expect(panel(page, "The newest sessions that looped").locator("[data-heading=Repeats]")).to_have_text(["10"] * 10)
