"""The transcript and the pages behind it, in Chromium."""

import struct
import zlib

from playwright.sync_api import expect

from agentcore import Attachment, Budget, ChatAgent, Notice, Prices, Reasoning, ToolCall
from agentcore.testing import MockModel

ANSWER = """## Your order
It was **delivered**. See [the carrier](https://example.com/track), or run `track 17`.

| Item | Price |
|---|--:|
| Kettle | 24.00 |

<script>document.title = "ran"</script> ![pixel](https://example.com/pixel.png)"""


def png(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes(range(width))) * height)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


def test_reading_a_chat_and_trying_it_again(shop, browse, picture):
    def reply(request):
        last = request.messages[-1]
        if last.role == "user" and "17" in last.text:
            return [
                Reasoning("The clerk knows."),
                ToolCall(id="1", name="clerk", args={"request": "look up 17"}),
            ]
        if "refund" in last.text and last.role == "user":
            return ToolCall(id="2", name="refund", args={"order": 3})
        if request.messages[0].text == "Be curt.":
            assert shop.gate.wait(30)
            return "Delivered."
        return ANSWER if last.name == "clerk" else "I am sorry."

    agent = ChatAgent(
        MockModel(reply, name="big-model"),
        prompt="You help a shop's customers.",
        tools=[shop.agent.variant(name="clerk", checkpointer=None).as_tool(), shop.agent.tools.get("refund")],
        budget=Budget(prices=Prices(input=3, output=15)),
        checkpointer=shop.saver,
    )
    files = [Attachment.from_bytes(png(200, 60)), Attachment.from_bytes(b"%PDF-1.7", name="receipt.pdf")]
    agent.chat("Where is order 17?", thread="t", user="bob", attachments=files)
    agent.reject(agent.chat("Then refund order 3.", thread="t").pending[0], "It is too old.", by="ada")
    agent.chat(Notice("The shop is closed tomorrow."), thread="t")

    page = browse("/thread?id=t", agent=agent)
    expect(page.locator(".markdown strong")).to_have_text("delivered")
    expect(page.get_by_text('<script>document.title = "ran"</script>')).to_be_visible()
    expect(page.locator(".tool-call", has_text="refund").locator(".badge")).to_have_text("rejected")
    image = page.get_by_alt_text("An attached image")
    image.scroll_into_view_if_needed()
    expect(image).to_have_js_property("naturalWidth", 200)
    with page.expect_download() as saved:
        page.get_by_role("link", name="receipt.pdf").click()
    assert saved.value.suggested_filename == "receipt.pdf"
    page.locator(".tool-call > summary").first.press("Enter")
    expect(page.locator(".inner .tool-call .name")).to_have_text("look_up")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    picture(page, "transcript")

    answer = page.locator("article", has_text="Your order")
    answer.get_by_role("link", name="Timeline").click()
    expect(page.locator(":target")).to_contain_text("model")
    page.go_back()
    answer.get_by_role("link", name="big-model").click()
    expect(page.get_by_text("You help a shop's customers.")).to_be_visible()
    picture(page, "model-call")
    page.go_back()

    page.get_by_role("link", name="Try again").first.click()
    page.get_by_label("The instructions").fill("Be curt.")
    page.get_by_role("button", name="Try").press("Enter")
    expect(page.locator(".trial .badge")).to_have_text("running")
    shop.gate.set()
    expect(page.locator(".trial .markdown").last).to_have_text("Delivered.")
    expect(page.locator("#on-record")).to_contain_text("Your order")
    expect(page.get_by_label("The instructions")).to_have_value("Be curt.")
    picture(page, "try-again")


def test_a_long_chat_read_without_its_agent_stays_put_while_it_grows(shop, browse):
    for number in range(80):
        shop.agent.chat(f"Message {number}.", thread="t")
    page = browse("/thread?id=t")
    expect(page.locator("article").last).to_be_in_viewport()
    page.get_by_role("link", name="Go to the start").click()
    expect(page.locator("article").first).to_contain_text("Message 0.")
    page.get_by_role("link", name="Later").click()
    page.wait_for_url(lambda url: "after=" in url and "after=0" not in url)
    first = page.locator("article .plain").first
    text = first.inner_text()
    first.select_text()
    version = page.locator("main").get_attribute("data-version")
    with page.expect_response(lambda response: response.status == 200 and version not in response.text()):
        shop.agent.chat("One more.", thread="t")
    expect(first).to_have_text(text)
    assert page.evaluate("getSelection().toString()") == text
