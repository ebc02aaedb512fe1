"""Each page's Python blocks run in order, as one program, and its links lead somewhere."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
PACKAGE_PAGES = sorted(
    page
    for folder in ("agentcore-*", "agentcore-adapters/*", "plugins/*", "native", "benchmarks", "examples")
    for page in CHECKOUT.glob(f"{folder}/README.md")
)


def has_examples(page):
    return "```python" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES[1:])], ids=lambda page: page.name)
def test_a_pages_examples_run(page, run_page):
    run_page(page)


def test_the_readmes_examples_run(run_page, provider, capsys):
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id, amount)")
    provider.calls("refund", {"order_id": 17, "amount": 9.5}).says("Done.")
    readme = run_page(PAGES[0])
    assert capsys.readouterr().out.startswith("Done. Usage(")
    assert provider.requests[1]["messages"][-1]["content"] == "Refunded 9.50 for order 17."

    registry = readme.agentcore.Registry()
    registry.add_plugin(readme)
    assert registry.models.build("shout:loud").invoke("hi").text == "HI"


@pytest.mark.parametrize("page", [*PAGES, *PACKAGE_PAGES], ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
