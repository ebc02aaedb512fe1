import asyncio
import time

import pytest

from agentcore import OutcomeUnknownError, Tool


def test_a_timeout_is_not_taken_for_a_cancellation_while_its_error_is_on_the_way():
    class SlowToReport(Tool):
        async def arun(self, arguments, context=None):
            try:
                return await super().arun(arguments, context)
            finally:
                await asyncio.to_thread(time.sleep, 0.2)

    async def hang():
        await asyncio.Event().wait()

    with pytest.raises(OutcomeUnknownError, match="did not finish"):
        SlowToReport(hang, name="hang", timeout=0.01).run({})
