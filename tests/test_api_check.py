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

from ._till import Coin, Line, Mode, Refused, Till, pay

if TYPE_CHECKING:
    from ._till import refund as refund

__all__ = ["Coin", "Line", "Mode", "Refused", "Till", "pay"]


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


def refund(amount, *, reason="", **rest):
    """Pay back."""


class _Drawer:
    def open(self):
        """Open it."""


class Till(_Drawer):
    """A till."""

    def total(self):
        """The sum."""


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


class Shop:
    def __init__(self, checkout, capsys):
        self.checkout, self.capsys = checkout, capsys
        self.folder = checkout / "shop/src/toy_shop"
        self.flags = {"--till": {"default": 1}, "--mode": {"choices": ["cash", "card"]}}
        self.routes = "GET /bills\n"

    def change(self, old, new):
        [file] = [file for file in self.folder.glob("*.py") if old in file.read_text()]
        file.write_text(file.read_text().replace(old, new))

    def commands(self):
        parser = argparse.ArgumentParser()
        for flag, options in self.flags.items():
            parser.add_argument(flag, **options)
        return "\n".join(import_module("public_api.interfaces").describe_command("shop", parser))

    def check(self, **options):
        lists = {"commands": self.commands, "routes": lambda: self.routes}
        try:
            status = import_module("check_api").check(self.checkout, lists, **options)
        finally:
            for name in [name for name in sys.modules if name.startswith("toy_shop")]:
                del sys.modules[name]
        self.printed = self.capsys.readouterr().out
        return status


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    shop = Shop(tmp_path, capsys)
    shop.folder.mkdir(parents=True)
    for name, source in SOURCES.items():
        (shop.folder / name).write_text(source)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "scripts")
    monkeypatch.syspath_prepend(shop.folder.parent)
    assert shop.check(update=True) == shop.check() == 0, shop.printed
    return shop


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        (', "pay"]', "]", "toy_shop.pay: Public object was removed"),
        ("refund as refund", "refund", "toy_shop.refund: Public object was removed"),
        ('["refund"]', "[]", "toy_shop.refund: refund"),
        ("def total", "def _total", "Till.total: Public object was removed"),
        ("def open", "def _open", "Till.open: Public object was removed"),
        ('to: str = "shop", ', "", "pay(to): Parameter was removed"),
        ("note: str", "pass", "pay(note): Parameter was removed"),
        ('*, reason="", ', "", "refund(reason): Parameter was removed"),
        ("tries: int", "pin, tries: int", "pay(pin): Parameter was added as required"),
        ("item: str", "item: str\n    count: int", "Line.__init__(count): Parameter was added as required"),
        ('to: str = "shop"', "to: str", "pay(to): Parameter is now required"),
        ('to: str = "shop", *', '*, to: str = "shop"', "pay(to): Parameter kind was changed"),
        ("cents: int\n    year: int", "year: int\n    cents: int", "(cents): Positional parameter was moved"),
        ('"shop"', '"bank"', "pay(to): Parameter default was changed from 'shop' to 'bank'"),
        ("_TRIES = 3", "_TRIES = 4", "pay(tries): Parameter default was changed from 3 to 4"),
        (
            "    def total",
            "    @property\n    def total",
            "Till.total: Public object points to a different kind",
        ),
        ("def pay", "async def pay", "toy_shop.pay: It became async"),
        ("    def total", "    @abstractmethod\n    def total", "Till.total: Subclasses must now write it"),
        ("(ValueError)", "(KeyError)", "Refused: It is no longer a ValueError"),
        ('"EUR"', '"USD"', "units.CURRENCY: Value was changed"),
        ('"cash", "card"', '"cash"', "toy_shop.Mode: Value was changed"),
    ],
)
def test_a_break_fails_and_is_not_written_to_the_snapshot(shop, old, new, report):
    shop.change(old, new)

    assert shop.check(update=True) == shop.check() == 1
    assert report in shop.printed


def test_a_removed_module_is_a_break_that_can_be_allowed(shop):
    (shop.folder / "units.py").unlink()

    assert shop.check() == 1 and "toy_shop.units: Public module was removed" in shop.printed
    assert shop.check(update=True, allow_breaks=True) == shop.check() == 0


@pytest.mark.parametrize(
    ("flags", "report"),
    [
        ({"--till": {"default": 2}}, "shop: --till VALUE (default 1): It was removed or changed"),
        ({"--mode": {"choices": ["cash"]}}, "shop: --mode may be card: It was removed or changed"),
        ({"--pin": {"required": True}}, "  shop: It was removed or changed"),
    ],
)
def test_a_flag_that_changes_is_a_break(shop, flags, report):
    shop.flags |= flags

    assert shop.check(update=True) == 1 and report in shop.printed


def test_a_route_may_come_but_not_go(shop):
    shop.routes += "POST /bills\n"
    assert shop.check() == 1 and "not in the snapshot" in shop.printed
    assert shop.check(update=True) == shop.check() == 0

    shop.routes = "POST /bills\n"
    assert shop.check(update=True) == 1 and "GET /bills: It was removed" in shop.printed


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ('["CURRENCY"]', '["CURRENCY", "RATE"]\nRATE = 2\n"""A rate."""', "toy_shop.units.RATE"),
        ('"""A till."""', '"""A till."""\n    size = 2', "toy_shop.Till.size"),
        ("tries: int", "tip=0, tries: int", "toy_shop.pay(tip)"),
        ('"cash", "card"', '"cash", "card", "gift"', "api/toy_shop.txt"),
        ("amount: int", "amount: float", "api/toy_shop.txt"),
    ],
)
def test_an_addition_fails_until_the_snapshot_has_it(shop, old, new, report):
    shop.change(old, new)

    assert shop.check() == 1 and shop.printed.splitlines()[1:] == [f"  {report}"]
    assert shop.check(update=True) == shop.check() == 0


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


@pytest.mark.parametrize(("old", "new"), [("_Drawer", "_Box"), ("_TRIES", "_ATTEMPTS"), ("Pay.", "Pay now.")])
def test_a_private_change_passes(shop, old, new):
    shop.change(old, new)

    assert shop.check() == 0
