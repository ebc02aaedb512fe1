import subprocess
import sys

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import CheckpointerSuite


class TestMemory(CheckpointerSuite):
    is_shared = False

    @pytest.fixture
    def open_checkpointer(self):
        return InMemorySaver


class TestSqlite(CheckpointerSuite):
    @pytest.fixture
    def open_checkpointer(self, tmp_path):
        return lambda: SqliteSaver(tmp_path / "journal.db")


class TestACheckpointerThatFlushesOnlyWithARecord(TestMemory):
    @pytest.fixture
    def open_checkpointer(self):
        return type("Plain", (InMemorySaver,), {"put_thread_flushes": False})


def test_the_suite_fails_a_checkpointer_that_fetches_everything(tmp_path):
    class Eager(SqliteSaver):
        def scan_records(self, *place):
            return iter([*super().scan_records(*place)])

    with Eager(tmp_path / "journal.db") as saver, pytest.raises(AssertionError, match="assert"):
        CheckpointerSuite().test_the_start_of_a_scan_does_not_fetch_the_rest(saver)


@pytest.mark.processes
@pytest.mark.parametrize(
    ("missing", "module", "name", "advice"),
    [
        ("pytest", "testing", "CheckpointerSuite", "pip install pytest"),
        ("agentcore_postgres", "checkpoint.postgres.aio", "AsyncPostgresSaver", "./plugins/postgres"),
        ("agentcore_postgres", "store.postgres", "PostgresStore", "./plugins/postgres"),
    ],
)
def test_a_missing_package_is_named_once_it_is_needed(missing, module, name, advice):
    program = (
        f"import sys; sys.modules[{missing!r}] = None; import agentcore.{module}; print('imported');"
        f"from agentcore.{module} import {name}"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert result.stderr.rstrip().endswith(advice)
