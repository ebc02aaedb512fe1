"""The list of threads with its search, which threads the inbox lists, and the cost page."""

import re
import time
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from agentcore import Budget, ChatAgent, ContextWindow, Prices, Usage
from agentcore.testing import MockModel

TODAY = datetime.now(timezone.utc).date()


def listed(visitor, **query):
    return re.findall(r'class="name" href=".*?">(.*?)<', visitor.get("/", params=query).text)


def waiting(visitor, **query):
    page = visitor.get("/inbox", params=query).text
    return list(dict.fromkeys(re.findall(r'href="/thread\?id=(\w+)', page)))


def spend(saver, model, dollars, *, days_ago=0, **options):
    """One model call, of a million tokens."""
    budget = Budget() if dollars is None else Budget(prices=Prices(input=dollars, output=0))
    mock = MockModel([["Hello.", Usage(1_000_000, 0)]], name=model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda now=time.time_ns: now() - days_ago * 86_400 * 10**9)
        ChatAgent(mock, budget=budget, checkpointer=saver).chat("Hello", **options)


def test_a_search_opens_a_thread_at_a_message_that_its_window_has_dropped(shop, browse, picture):
    agent = shop.agent.variant(window=ContextWindow(900))
    agent.chat("Good morning, I have a question", thread="airship", user="grace", metadata={"plan": "pro"})
    for turn in range(40):
        text = "My <b>Zeppelin</b> has sprung a leak" if turn == 5 else f"Turn {turn} {'and so on ' * 12}"
        agent.chat(text, thread="airship")
    assert "Zeppelin" not in str(shop.saver.read_thread("airship").values["messages"])
    shop.agent.chat("The parcel has a leak. Please track 1", thread="5f0c2b9e-77aa-4a53-9d8e-1c3f6b2a9e10")
    ChatAgent(shop.agent.model, tools=shop.agent.tools, name="billing", checkpointer=shop.saver).chat(
        "A leak ruined it, so refund 4", thread="money", user="bob"
    )
    page = browse("/")
    rows = page.locator("tbody tr")

    expect(rows.last).to_contain_text("Good morning, I have a question")
    page.keyboard.press("/")
    page.keyboard.type("LEAK\n")
    expect(page.locator("mark")).to_have_count(3)
    picture(page, "threads")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert rows.first.locator("td").first.bounding_box()["width"] > 300

    page.get_by_label("Agent").select_option("billing")
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="with failed calls").click()
    expect(page.get_by_text("No thread matches.")).to_be_visible()

    page.goto("/")
    page.get_by_label("Search").fill('"sprung a leak"')
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    expect(page.locator(".hit")).to_have_text("user My <b>Zeppelin</b> has sprung a leak")
    page.locator(".hit").click()
    expect(page.locator(":target")).to_contain_text("Zeppelin")
    expect(page.locator(":target")).to_be_in_viewport()

    page.go_back()
    expect(rows).to_have_count(1)
    shop.saver.delete_thread("airship")
    expect(page.get_by_text("No thread matches.")).to_be_visible()


def test_the_inbox_and_the_cost_page_are_filtered_and_update_live(shop, browse, picture):
    for day in range(0, 28, 2):
        spend(shop.saver, "large", 2 + day % 5, days_ago=day, thread=f"a{day}", user="ada")
        spend(shop.saver, "small", 0.25 * (day % 3 + 1), days_ago=day + day % 3, thread=f"b{day}", user="bob")
    shop.agent.chat("refund 1", thread="hers", user="ada")
    shop.agent.chat("refund 2", thread="his", user="bob")
    page = browse("/inbox", agent=shop.agent)
    approve = page.get_by_role("button", name="Approve", exact=True)

    expect(approve).to_have_count(2)
    picture(page, "inbox-filters")
    page.get_by_label("User").fill("bob")
    page.keyboard.press("Enter")
    expect(approve).to_have_count(1)
    shop.agent.chat("refund 3", thread="his-too", user="bob")
    expect(approve).to_have_count(2)

    page.get_by_role("link", name="Cost").click()
    expect(page.locator(".total")).to_contain_text("at least 62.00")
    expect(page.locator(".chart rect")).to_have_count(28)
    picture(page, "cost")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="ada", exact=True).click()
    page.get_by_role("link", name="7 days").click()
    expect(page.locator(".total")).to_contain_text("at least 15.00")
    spend(shop.saver, "large", 10, thread="more", user="ada")
    expect(page.locator(".total")).to_contain_text("at least 25.00")


def test_the_list_is_filtered_and_comes_in_pages_that_stay_put(shop, console):
    for number in range(27):
        shop.agent.chat("refund 1" if number == 3 else "Hello", thread=f"t{number:02}", user=f"u{number % 9}")
    visitor = console()

    before = re.search(r"before=(\w+)", visitor.get("/").text)[1]
    shop.agent.chat("Hello", thread="newer")
    assert listed(visitor, before=before) == ["t01", "t00"]
    assert listed(visitor, user="u3") == ["t21", "t12", "t03"]
    assert listed(visitor, user="u3", status="paused", agent="agent", q="REFUND") == ["t03"]
    assert "No thread matches" in visitor.read("/", agent="other")
    assert "no place in a list" in visitor.read("/", before="-1")
    assert "status must be one of" in visitor.read("/", status="odd")
    assert "Shorten it" in visitor.read("/", q="a" * 501)


def test_the_inbox_lists_all_that_needs_a_person_however_old(shop, console):
    shop.agent.chat("wire 1", thread="unknown", user="ada")
    shop.agent.chat("refund 2", thread="aside", may_approve=False)
    shop.lose_a_payment("lost")
    shop.lose_a_payment("reconciled")
    shop.saver.reconcile("reconciled", "transfer", done=True, result="R-1")
    shop.agent.chat("Hello", thread="calm", user="ada")
    visitor = console()

    assert waiting(visitor) == ["lost", "aside", "unknown", "reconciled"]
    assert waiting(visitor, user="ada") == waiting(visitor, q="wire") == ["unknown"]
    assert waiting(visitor, status="stopped") == ["reconciled"]
    assert "Nothing that waits matches" in visitor.read("/inbox", user="bob")


def test_a_page_says_that_the_index_is_catching_up(shop, console, monkeypatch):
    for thread in "abc":
        shop.agent.chat("Hello", thread=thread)
    monkeypatch.setattr("agentcore._index.indexer._BATCH_THREADS", 0)
    visitor = console()

    for path in ("/", "/inbox", "/cost"):
        page = visitor.read(path)
        assert "The index is catching up, with 3 threads to go." in page
        assert not re.search("no threads yet|Nothing waits|No model was called", page)
    monkeypatch.undo()
    assert listed(visitor) == ["c", "b", "a"]


def test_the_cost_page_counts_deleted_threads_and_owns_up_to_unpriced_models(shop, console):
    spend(shop.saver, "large", 3, thread="kept", user="ada")
    spend(shop.saver, "large", 2, days_ago=100, thread="old", user="ada")
    spend(shop.saver, "small", 0.0004, thread="deleted", user="bob")
    spend(shop.saver, "local", None, thread="unpriced", user="<eve>")
    visitor = console()
    assert "bob threads 1 1,000,000 0 0.0004" in visitor.read("/cost")

    shop.saver.delete_thread("deleted")
    page = visitor.read("/cost")
    assert "bob" not in page and "threads are all deleted 1 1,000,000 0 0.0004" in page
    assert "at least 3.00 for 3 model calls" in page and "<eve> threads 1 1,000,000 0 no price" in page
    assert "The cost leaves out 1 call with no known price, to mock:local." in page
    year = visitor.read("/cost", days=365, user="ada")
    assert "5.00 for 2 model calls" in year and "at least" not in year
    assert f"{TODAY - timedelta(100):%Y-%m} 1 1,000,000 0 2.00" in year
    assert "no price for 1 model call" in visitor.read("/cost", user="<eve>")
    assert "No model was called" in visitor.read("/cost", **{"from": "2020-01-01", "to": "2020-01-01"})
    for period in ({"to": "yesterday"}, {"to": "9999-12-31"}, {"days": 10**17}, {"from": "2200-01-01"}):
        assert visitor.get("/cost", params=period).status_code == 400
