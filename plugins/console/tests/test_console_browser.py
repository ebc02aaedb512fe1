"""An operator's visit in real Chromium, from signing in to chatting."""

import pytest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.mark.processes
def test_a_person_signs_in_inspects_approves_reconciles_and_chats(shop, browse, picture):
    shop.agent.chat("Look up order 17, and track order 17", thread="ticket-4821")
    shop.agent.chat("Then refund order 17", thread="ticket-4821")
    shop.agent.chat(MARKUP, thread=f"../{MARKUP}")
    shop.lose_a_payment("payout-903")
    page = browse(agent=shop.agent, name=None)

    picture(page, "sign-in")
    sign_in_by_keyboard(page)
    markup_stays_text(page)
    inspect_a_run_by_keyboard(page)
    approve(page, shop)
    reconcile(page, shop)
    chat_and_watch_it_run(page, shop)
    page.goto("/nowhere")
    expect(page.get_by_role("link", name="list of threads")).to_be_visible()


def sign_in_by_keyboard(page):
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong")
    page.keyboard.press("Tab")
    page.keyboard.type("ada\n")
    expect(page.get_by_role("alert")).to_contain_text("not this console's token")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("open-sesame\n")
    expect(page.locator("#sign-out")).to_contain_text("ada")
    expect(page.get_by_role("heading")).to_have_text("Threads")
    assert page.evaluate("document.cookie") == "" and len(page.context.cookies()) == 1

    backgrounds = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def markup_stays_text(page):
    for link in (f"../{MARKUP}", "Timeline", "Transcript"):
        expect(page.locator("main img, main b:text-is('bold')")).to_have_count(0)
        page.get_by_role("link", name=link).first.click()
    expect(page.locator(".entry.user .plain")).to_have_text(MARKUP)


def inspect_a_run_by_keyboard(page):
    page.get_by_role("link", name="Threads").click()
    page.wait_for_load_state()
    page.keyboard.type("/carrier\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("1 failed call")
    tab_to(page, page.get_by_role("link", name="ticket-4821"))
    expect(page.locator(".tool-call .badge.bad")).to_have_text("failed")
    page.get_by_role("link", name="Timeline").first.press("Enter")

    tab_to(page, page.get_by_role("link", name="track failed in step 2"))
    step = page.locator("li:target")
    expect(step.locator(".call.failed pre.error")).to_be_in_viewport()
    tab_to(page, step.locator("summary").first)
    expect(step.locator(".added").first).to_contain_text("Order 17 was delivered.", use_inner_text=True)
    expect(page.locator(".graph .node.paused")).to_have_text("tools")


def approve(page, shop):
    page.get_by_role("link", name="Inbox").click()
    card = page.get_by_role("form", name="Approval: refund")
    card.get_by_label("Reason").fill("Half a thought")
    page.keyboard.press("Enter")  # It must not approve.

    shop.agent.chat("Hold on, refund order 5", thread="ticket-4822")
    expect(card).to_have_count(2)  # Live, and what was typed stays.
    card = card.filter(has_text="ticket-4821")
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    expect(card.get_by_label("Reason")).to_be_focused()
    assert not shop.refunds

    tab_to(page, card.get_by_role("button", name="Approve"), key="Shift+Tab")
    expect(card.get_by_role("status")).to_have_text("Approved refund.")
    assert shop.refunds == [17]


def reconcile(page, shop):
    page.get_by_role("link", name="Inbox").click()
    card = page.get_by_role("form", name="Unknown outcome: transfer")
    card.get_by_label("Its result").fill("R-1")
    card.get_by_role("button", name="It happened").click()
    expect(page.get_by_text("Recorded as done.")).to_be_visible()

    assert shop.payments.invoke(None, {"configurable": {"thread_id": "payout-903"}})["receipt"] == "R-1"
    assert shop.transfers == {"payout-903": 1}


def chat_and_watch_it_run(page, shop):
    page.get_by_role("link", name="Chat").click()
    page.get_by_label("Message").fill("Hold order 9")
    page.keyboard.press("Enter")
    expect(page.locator(".tool-call")).to_contain_text("running")
    page.get_by_role("link", name="Timeline").first.click()
    expect(page.locator(".call", has_text="running")).to_contain_text("hold")
    page.locator(".step summary").first.click()

    page.evaluate("window.wasNotReloaded = true")
    shop.gate.set()
    expect(page.get_by_role("heading", level=1)).to_contain_text("finished")
    expect(page.locator(".timeline")).to_contain_text("model Released order 9.")
    expect(page.locator(".step[open] summary")).to_be_focused()
    assert page.evaluate("window.wasNotReloaded")


def tab_to(page, target, key="Tab"):
    """And press Enter there."""
    target.wait_for()
    for _ in range(40):
        page.keyboard.press(key)
        if target.evaluate("it => it === document.activeElement"):
            return page.keyboard.press("Enter")
    pytest.fail(f"Tab does not reach {target}")
