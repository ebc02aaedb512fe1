from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentcore import AgentCoreError, Registry, SpecError


def registry_with(**factories):
    registry = Registry(plugins=False)
    for name, factory in factories.items():
        registry.kind("console_pages").add(name, factory)
    return registry


def test_the_readmes_plugin_gets_a_page_with_a_table_facts_and_a_form(run_page, console):
    registry = Registry(plugins=False)
    registry.add_plugin(run_page(Path(__file__).parents[1] / "README.md"))
    visitor, path = console(registry=registry, pages=["shop:Bolt"]), "/pages/shop/orders"

    assert "Orders ada" in visitor.read("/")
    assert "Orders of Bolt Order Status 17 held" in visitor.read(path)
    assert f'href="{path}?order=17"' in visitor.get(path).text
    [form] = visitor.forms(path, path, order="17")
    assert visitor.submit(f"{path}?order=17", form, action="released") == "Order 17 is released."
    assert "Order 17 Status released" in visitor.read(path, order="17")


def test_all_of_a_plugins_text_is_escaped(console):
    text = '"><img src=x>'
    values = [text, {"code": [text]}, {"text": text, "tone": text}, {"text": text, "link": {text: text}}]
    fields = [{"name": text, "value": text, "type": kind} for kind in ("textarea", text)]
    blocks = [
        {"table": [{text: value} for value in values], "title": text},
        {"table": [], "empty": text},
        {"facts": {text: datetime(2030, 1, 2, tzinfo=timezone.utc), "none": None}},
        {"text": text},
        {
            "form": [*fields, {"name": "n", "choices": [text]}],
            "hidden": {text: text},
            "buttons": {text: text},
        },
    ]
    registry = registry_with(odd=lambda _: {text: SimpleNamespace(show=lambda query: blocks)})
    page = console(registry=registry).get("/pages/odd/img-src-x")

    assert page.status_code == 200 and "<img src=x" not in page.text
    assert page.text.count("&lt;img src=x") > 15 and "2030-01-02" in page.text


def test_a_broken_plugin_breaks_only_its_own_page(console):
    def unready(argument):
        raise AgentCoreError("Set SHOP_URL first.")

    def leaky(query):
        raise KeyError("sk-123")

    pages = {"Leaky": SimpleNamespace(show=leaky), "Odd": SimpleNamespace(show=lambda query: ["text"])}
    registry = registry_with(shop=unready, other=lambda _: pages)
    visitor = console(registry=registry)

    assert "Set SHOP_URL first." in visitor.read("/pages/shop/shop")
    assert "KeyError" in visitor.read("/pages/other/leaky") and "sk-123" not in visitor.read(
        "/pages/other/leaky"
    )
    assert "must be a dict" in visitor.read("/pages/other/odd")
    assert visitor.get("/").status_code == 200
    with pytest.raises(SpecError, match="Did you mean 'shop'"):
        console(registry=registry, pages=["shopp:"])
