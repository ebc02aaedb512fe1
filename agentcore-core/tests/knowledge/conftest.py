import pytest

from agentcore.runtime import Runtime


@pytest.fixture
def records():
    return Runtime().intelligence
