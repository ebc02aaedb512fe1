"""Cases as pytest's tests."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agentcore import ChatAgent
from agentcore.commands import printable
from agentcore_evals._cases import Case
from agentcore_evals._running import Cases, RunSettings, as_cases, run_cases

if TYPE_CHECKING:
    from typing_extensions import Unpack


def as_tests(
    agent: ChatAgent[Any, Any] | str, cases: Cases, **settings: Unpack[RunSettings]
) -> Callable[..., None]:
    """Make a pytest test of each case. Assign the result to a name that starts with `test`.

    Example:
        test_support = as_tests(agent, Path(__file__).with_name("cases.yaml"))

    Args:
        agent: The agent, or the name of a fixture that gives it.
        cases: A YAML file, or the cases themselves.
        **settings: The keywords of `arun_cases`.
    """
    import pytest

    # A test may run in another folder.
    cases = os.path.abspath(cases) if isinstance(cases, (str, os.PathLike)) else list(cases)
    is_checked = False

    @pytest.mark.parametrize("case", as_cases(cases), ids=lambda case: case.name)
    def test_case(case: Case, request: pytest.FixtureRequest) -> None:
        nonlocal is_checked
        subject = request.getfixturevalue(agent) if isinstance(agent, str) else agent
        if not is_checked:  # A fixture's agent is only there once a test runs.
            as_cases(cases, subject)
            is_checked = True
        [result] = run_cases(subject, [case], **settings).cases
        verdicts = [printable(each.describe()) for attempt in result.attempts for each in attempt.verdicts]
        request.node.user_properties.extend(("verdict", verdict) for verdict in verdicts)
        if not result.passed:
            problems = dict.fromkeys(problem for attempt in result.attempts for problem in attempt.problems)
            pytest.fail(printable("\n".join(problems)), pytrace=False)
        if result.first_difference:
            warnings.warn(" ".join([printable(result.first_difference), *verdicts]), stacklevel=1)

    return test_case
