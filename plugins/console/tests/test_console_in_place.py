"""In real Chromium: a page changes in place, moves nothing under a click, and keeps what was typed."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.processes


def cards_in(page):
    return page.get_by_role("form", name="Approval: refund")


def point_at(page, button):
    """Rest the pointer on a button until it takes clicks, and return where that is."""
    button.hover()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize(
    ("path", "label", "paid"),
    [("/chat?id=t", "Approve", [81]), ("/chat?id=t", "Reject", []), ("/inbox", "Approve", [81])],
)
def test_a_double_click_decides_only_the_call_under_the_pointer(shop, browse, path, label, paid):
    for number in range(8):
        shop.agent.chat(f"Hello {number}", thread="t")
    shop.agent.chat("refund 17 and refund 81", thread="t")
    page = browse(path, agent=shop.agent)
    lower = cards_in(page).filter(has_text='"order": 81')
    button = lower.get_by_role("button", name=label)
    x, y = point_at(page, button)
    place = button.bounding_box()

    page.mouse.click(x, y)
    page.wait_for_timeout(300)
    page.mouse.click(x, y)
    expect(button).to_be_disabled()
    assert button.bounding_box() == pytest.approx(place, abs=1)  # A page scrolls by whole pixels.
    page.mouse.click(x, y)

    expect(lower.get_by_role("status")).to_contain_text("refund")
    assert page.url.endswith(path)
    assert [approval.args for approval in shop.agent.pending("t")] == [{"order": 17}]
    assert shop.refunds == paid


def test_cards_that_come_and_go_put_no_other_button_under_the_pointer(shop, browse):
    page = browse("/inbox", agent=shop.agent)
    page.evaluate(
        """() => new MutationObserver(() => {
            const button = document.querySelector("button[value=approve]");
            if (!button) return;
            const { x, y } = button.getBoundingClientRect();
            window.tookClicks ??= document.elementFromPoint(x + 9, y + 9) === button;
        }).observe(document.body, { childList: true, subtree: true })"""
    )
    shop.agent.chat("refund 17", thread="t")

    cards_in(page).get_by_role("button", name="Approve").click(trial=True)
    assert page.evaluate("window.tookClicks") is False

    # The page is too short to scroll, either way.
    mine = cards_in(page).filter(has_text='"order": 17').get_by_role("button", name="Approve")
    point_at(page, mine)
    place = mine.bounding_box()
    [other] = shop.agent.chat("refund 18", thread="u").pending
    expect(cards_in(page)).to_have_count(2)
    assert mine.bounding_box() == pytest.approx(place, abs=1)

    page.evaluate("scrollTo(0, 0)")
    point_at(page, mine)
    place = mine.bounding_box()
    shop.agent.reject(other)
    expect(page.get_by_text("no longer waits")).to_be_visible()
    assert mine.bounding_box() == pytest.approx(place, abs=1)


def test_an_edit_stays_in_sight_and_with_its_own_card_and_an_invalid_one_is_refused(shop, browse, picture):
    shop.agent.chat("refund 17", thread="t")
    page = browse("/inbox", agent=shop.agent)
    card = cards_in(page)
    card.get_by_text("Change arguments").click()
    editor = card.locator("[name=args]")

    for edit, problem in [("{order", "cannot be read as JSON"), ('{"order": "many"}', "integer")]:
        editor.fill(edit)
        card.get_by_role("button", name="Approve").click()
        expect(card.get_by_role("alert")).to_contain_text(problem)
        expect(editor).to_be_visible()
        expect(editor).to_have_value(edit)
    picture(page, "invalid-edit")
    page.reload()
    card.get_by_text("Change arguments").click()
    expect(editor).to_be_visible()
    expect(editor).to_have_value('{"order": "many"}')

    editor.fill('{"order": 18}')
    card.get_by_role("button", name="Approve").click()
    expect(card.get_by_role("status")).to_have_text("Approved refund, with your changes.")

    page.goto("/work")
    shop.agent.chat("refund 19", thread="u")
    page.go_back()
    expect(card).to_contain_text('"order": 19')
    card.get_by_label("Reason").press("Tab")
    expect(card.get_by_role("button", name="Reject")).to_be_focused()
    card.get_by_role("button", name="Approve").click()
    expect(card.get_by_role("status")).to_have_text("Approved refund.")
    shop.wait_for_runs()
    assert shop.refunds == [18, 19]


def test_a_card_that_someone_else_settles_keeps_what_was_typed_and_says_so(shop, browse):
    [approval] = shop.agent.chat("refund 17", thread="t").pending
    page = browse("/inbox", agent=shop.agent)
    card = cards_in(page)
    card.get_by_label("Reason").fill("Half a thought")

    shop.agent.reject(approval)

    expect(card.get_by_role("status")).to_contain_text("no longer waits")
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    expect(card.get_by_role("button", name="Approve")).to_be_disabled()


def test_a_typed_message_outlasts_a_restart_of_the_console(shop, browse):
    page = browse("/chat?id=t", agent=shop.agent)
    page.get_by_label("Message").fill("Where is my parcel?")
    page.server.stop()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.get_by_text("stopped updating")).to_be_visible()

    page.server.start()
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Token").fill("open-sesame")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_have_value("Where is my parcel?")
    page.get_by_label("Message").press("Enter")
    page.keyboard.press("Enter")

    expect(page.get_by_label("Message")).to_have_value("")
    expect(page.get_by_role("log").get_by_text("Where is my parcel?")).to_have_count(2)  # It is echoed.
    assert len(shop.agent.history("t")) == 2


def test_a_thread_that_is_damaged_or_deleted_while_it_is_on_screen_says_so(shop, browse):
    shop.agent.chat("Hello", thread="t")
    page = browse("about:blank")
    page.clock.install()
    page.goto("/thread?id=t")
    expect(page.get_by_role("heading", level=1)).to_contain_text("finished")

    with closing(sqlite3.connect(shop.path)) as database, database:
        database.execute("UPDATE agentcore_records SET body = x'90' WHERE thread = 't' AND sequence = 1")
    page.clock.fast_forward(11_000)
    expect(page.get_by_role("heading", level=1)).to_contain_text("proof broken")

    shop.saver.delete_thread("t")
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")
