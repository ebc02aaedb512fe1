"""scripts/check_api.py, on a small package that changes in one way at a time."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="A current griffe needs Python 3.11.")

SOURCES = {
    "__init__.py": '''"""A shop."""
from typing import TYPE_CHECKING

from ._till import Coin, Line, Mode, Refused, Till, audit, pay

if TYPE_CHECKING:
    from ._till import refund as refund

__all__ = ["Coin", "Line", "Mode", "Refused", "Till", "audit", "pay"]


def __getattr__(name):
    if name not in ["refund"]:
        raise AttributeError(name)
    from ._till import refund

    return refund
''',
    "units.py": '''"""Units."""
__all__ = ["CURRENCY"]
CURRENCY = "EUR"
"""Of every amount."""
''',
    "_till.py": '''from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

from typing_extensions import Unpack

_TRIES = 3
Mode = Literal["cash", "card"]
"""How to pay."""


class _Options(TypedDict, total=False):
    note: str


def pay(amount: int, to: str = "shop", *, tries: int = _TRIES, **options: Unpack[_Options]):
    """Pay."""


def refund(amount, *, reason="", quietly=False, **rest):
    """Pay back."""


class _Drawer:
    def open(self):
        """Open it."""


@dataclass
class _Sum:
    gross: int
    net: int


class Till(_Drawer):
    """A till."""

    def total(self) -> _Sum:
        """The sum."""

    async def atotal(self):
        """The sum, for asyncio."""

    def count(self):
        """Count the coins."""


def audit(year):
    """Check the books."""


class Refused(ValueError):
    """The bank said no."""


@dataclass
class Line:
    """A line of a bill."""

    item: str


class Coin(NamedTuple):
    """A coin."""

    cents: int
    year: int
''',
}
PAGE = """# A shop

Nobody has to audit it, or to count.

```python
from toy_shop import Coin, Line, Mode, Refused, Till, pay, refund
from toy_shop.units import CURRENCY

pay(5, to="ada", tries=1, note="Lunch")
refund(5, reason="Cold")
Till().open()
print(Till().total().gross, Coin(cents=1, year=2000), Line("Soup"))
```

Run `shop --till 2 --mode card`.
"""


class Shop:
    def __init__(self, checkout, capsys):
        self.checkout, self.capsys = checkout, capsys
        self.folder = checkout / "shop/src/toy_shop"
        self.flags = {"--till": {"default": 1}, "--mode": {"choices": ["cash", "card"]}, "--debug": {}}

    def change(self, old, new):
        [file] = [file for file in self.folder.glob("*.py") if old in file.read_text()]
        file.write_text(file.read_text().replace(old, new))

    def write(self, path, text):
        (self.checkout / path).write_text(text)

    def commands(self, scope):
        parser = argparse.ArgumentParser()
        for flag, options in self.flags.items():
            parser.add_argument(flag, **options)
        return import_module("public_api.interfaces").describe_command("shop", parser, scope)

    def check(self, **options):
        try:
            status = import_module("check_api").check(self.checkout, [self.commands], **options)
        finally:
            for name in [name for name in sys.modules if name.startswith("toy_shop")]:
                del sys.modules[name]
        self.printed = self.capsys.readouterr().out
        return status

    def release(self, version):
        self.write("pyproject.toml", f'version = "{version}"')
        return self.check(release=True)


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    """Has made the release 1.0, and has no git history."""
    shop = Shop(tmp_path, capsys)
    shop.folder.mkdir(parents=True)
    for name, source in SOURCES.items():
        (shop.folder / name).write_text(source)
    (tmp_path / "api").mkdir()
    for path, text in {"README.md": PAGE, "CHANGELOG.md": "## 1.0\n", "api/0.txt": ""}.items():
        shop.write(path, text)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "scripts")
    monkeypatch.syspath_prepend(shop.folder.parent)
    assert shop.release("1.0") == shop.check() == 0, shop.printed
    return shop


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        (', "pay"]', "]", "`toy_shop.pay` is gone"),
        ("refund as refund", "refund", "`toy_shop.refund` is gone"),
        ('["refund"]', "[]", "toy_shop.refund: refund"),
        ("def total", "def _total", "`toy_shop.Till.total` is gone"),
        ("def atotal", "def _atotal", "`toy_shop.Till.atotal` is gone"),
        ("def open", "def _open", "`toy_shop.Till.open` is gone"),
        ("gross: int", "whole: int", "`toy_shop.Till.total().gross` is gone"),
        ('to: str = "shop", ', "", "`toy_shop.pay(to)` is gone"),
        ("note: str", "pass", "`toy_shop.pay(note)` is gone"),
        ('reason="", ', "", "`toy_shop.refund(reason)` is gone"),
        ("refund(amount, ", "refund(", "it takes argument 1"),
        (", **rest", "", "it takes any keywords"),
        ("tries: int", "pin, tries: int", "`toy_shop.pay` now requires pin"),
        ("item: str", "item: str\n    count: int", "`toy_shop.Line` now requires argument 2"),
        ('to: str = "shop"', "to: str", "`toy_shop.pay` now requires argument 2"),
        ('to: str = "shop", *', '*, to: str = "shop"', "`toy_shop.pay(to)` has changed"),
        ("cents: int\n    year: int", "year: int\n    cents: int", "`toy_shop.Coin(cents)` has changed"),
        ('"shop"', '"bank"', "it defaults to 'shop'"),
        ("_TRIES = 3", "_TRIES = 4", "it defaults to 3"),
        ("    def total", "    @property\n    def total", "it is a plain function"),
        ("def pay", "async def pay", "it is a plain function"),
        ("    def count", "    @abstractmethod\n    def count", "now requires subclasses to write count"),
        ("(ValueError)", "(KeyError)", "it is a ValueError"),
        ('"EUR"', '"USD"', "it may be 'EUR'"),
        ('"cash", "card"', '"cash"', "it may be 'card'"),
    ],
)
def test_a_break_of_what_the_docs_showed_fails(shop, old, new, report):
    shop.change(old, new)

    assert shop.check() == 1 and report in shop.printed


@pytest.mark.parametrize(
    ("flags", "report"),
    [
        ({"--till": {"default": 2}}, "`shop --till` has changed. This held: it defaults to 1"),
        ({"--mode": {"choices": ["cash"]}}, "`shop --mode` has changed. This held: it may be card"),
        ({"--pin": {"required": True}}, "`shop` now requires --pin"),
    ],
)
def test_a_flag_that_changes_is_a_break(shop, flags, report):
    shop.flags |= flags

    assert shop.check() == 1 and report in shop.printed


def test_only_a_flag_that_was_not_shown_may_go(shop):
    del shop.flags["--debug"]
    assert shop.check() == 0

    del shop.flags["--till"]
    assert shop.check() == 1 and "`shop --till` is gone" in shop.printed


def test_the_routes_that_a_page_shows_are_described(shop):
    shop.write("README.md", "Ask `GET /v1/threads/THREAD`, or `audit`.")
    shown = import_module("public_api.scopes").Shown(shop.checkout)

    routes = {fact.subject for fact in import_module("public_api.interfaces").routes(shown)}
    assert {"GET /v1/threads/*", "POST /v1/*/audit"} <= routes and "GET /v1/models" not in routes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["CURRENCY"]', '["CURRENCY", "RATE"]\nRATE = 2\n"""A rate."""'),
        ('"""A till."""', '"""A till."""\n    size = 2'),
        ("tries: int", "tip=0, tries: int"),
        ('"cash", "card"', '"cash", "card", "gift"'),
        ("amount: int", "amount: float = 1"),
        ('"audit", ', ""),
        ("audit(year)", "audit(year, month)"),
        ("def count", "def tally"),
        ("quietly=False, ", ""),
        ("refund(amount", "refund(cents"),
        ("net: int", "tax: int"),
        ("_Sum", "_Total"),
        ("_Drawer", "_Box"),
        ("_TRIES", "_ATTEMPTS"),
    ],
)
def test_an_addition_or_a_change_of_what_no_page_showed_is_free(shop, old, new):
    shop.change(old, new)

    assert shop.check() == 0, shop.printed


def test_a_name_is_not_freed_by_taking_it_out_of_the_docs(shop):
    shop.write("README.md", "# A shop")
    assert shop.release("1.0") == 1 and "never rewritten" in shop.printed
    assert shop.release("1.1") == 0

    shop.change(', "pay"]', "]")
    assert shop.check() == shop.release("1.2") == 1 and "`toy_shop.pay` is gone" in shop.printed


@pytest.mark.parametrize(
    ("changelog", "status"),
    [
        ("- No units. To upgrade, write EUR.\n  Breaks: `toy_shop.units`, `shop --till`.\n## 1.0", 0),
        ("- No units. To upgrade, write EUR. Breaks: `toy_shop.units`.\n- See `shop --till`.\n## 1.0", 1),
        ("- No units. To upgrade, drop `toy_shop.units` and `shop --till`.\n## 1.0", 1),
        ("- No units. To upgrade, write EUR. Breaks: `toy_shop`, `shop`.\n## 1.0", 1),
        ("- No units. Breaks: `toy_shop.units`, `shop --till`.\n## 1.0", 1),
        ("## 1.0\n- No units. To upgrade, write EUR. Breaks: `toy_shop.units`, `shop --till`.", 1),
    ],
)
def test_a_break_passes_if_a_new_entry_lists_it_with_its_upgrade_step(shop, changelog, status):
    (shop.folder / "units.py").unlink()
    del shop.flags["--till"]
    shop.write("CHANGELOG.md", f"## Unreleased\n{changelog}\n")

    assert shop.check() == status


def test_a_release_protects_what_its_docs_have_gained_and_forgets_its_breaks(shop):
    shop.write("README.md", f"{PAGE}Call `toy_shop.audit`.")
    shop.change("tries: int", "pin, tries: int")
    shop.write("CHANGELOG.md", "## 1.1\n- To upgrade, give a pin. Breaks: `toy_shop.pay`.\n## 1.0\n")
    shop.write("pyproject.toml", 'version = "1.1"')
    assert shop.check() == 1 and "Run `make api`" in shop.printed
    assert shop.release("1.1") == shop.check() == 0
    assert [file.name for file in (shop.checkout / "api").iterdir()] == ["1.1.txt"]

    shop.change('"audit", "pay"]', "]")
    assert shop.check() == 1
    assert shop.printed.splitlines()[1:] == ["  `toy_shop.audit` is gone", "  `toy_shop.pay` is gone"]


@pytest.mark.parametrize(
    ("docstring", "name"),
    [
        ("Units.", "units"),
        ("Pay back.", "refund"),
        ("A till.", "Till"),
        ("Open it.", "Till.open"),
        ("How to pay.", "Mode"),
    ],
)
def test_a_public_name_needs_a_docstring(shop, docstring, name):
    shop.change(f'"""{docstring}"""', "pass")

    assert shop.check() == 1 and f"no docstring:\n  toy_shop.{name} (shop/src/toy_shop/" in shop.printed
