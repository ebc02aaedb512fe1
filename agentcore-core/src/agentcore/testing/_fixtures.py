"""Fixtures that the user of a suite may leave out."""

from __future__ import annotations

from typing import Any

import pytest


def optional_fixture(request: pytest.FixtureRequest, name: str) -> Any:
    """Return a fixture's value, or None if the user has not defined it.

    A default on the suite's class would not do: it would hide a fixture in a module or a conftest.py.
    """
    try:
        return request.getfixturevalue(name)
    except pytest.FixtureLookupError as error:
        if error.argname != name:
            raise
        return None
