import subprocess
import sys

import pytest

from agentcore import PluginError, default_registry
from agentcore_mcp import serve


def test_python_3_10_gets_a_clear_error(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 10, 14))
    with pytest.raises(PluginError, match=r"Python 3\.11 or later"):
        default_registry.tools.build("mcp:server")
    with pytest.raises(PluginError, match=r"Python 3\.11 or later"):
        serve([])


@pytest.mark.processes
def test_loading_the_plugin_imports_no_sdk():
    program = "import agentcore, sys; agentcore.default_registry.tools.require('mcp'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "agentcore_mcp" in loaded
    assert not {"mcp", "httpx2", "uvicorn"} & set(loaded)
