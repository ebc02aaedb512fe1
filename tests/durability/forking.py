"""Runs a function in a forked child, which starts far sooner than a new interpreter."""

import multiprocessing
import os
import signal
import traceback

import pytest

MARKS = [pytest.mark.processes, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]
PATIENCE = 60
"""Seconds after which a child counts as hung."""

context = multiprocessing.get_context("fork")


class Child:
    def __init__(self, function, *arguments):
        self._outcome, sender = context.Pipe(duplex=False)
        self.pid = os.fork()
        if self.pid == 0:
            try:
                sender.send((True, function(*arguments)))
            except BaseException:
                sender.send((False, traceback.format_exc()))
            finally:
                os._exit(0)
        sender.close()

    def result(self):
        """What the function returned, or the signal that ended the child."""
        with self._outcome:
            if not self._outcome.poll(PATIENCE):
                self.kill()
                pytest.fail("The child hangs.")
            try:
                has_returned, value = self._outcome.recv()
            except EOFError:
                return signal.Signals(os.WTERMSIG(os.waitpid(self.pid, 0)[1]))
        os.waitpid(self.pid, 0)
        assert has_returned, value
        return value

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


def in_child(function, *arguments):
    return Child(function, *arguments).result()


def together(*functions):
    """Each one's result, from children that start at the same moment."""
    barrier = context.Barrier(len(functions))
    children = [Child(lambda f=f: (barrier.wait(PATIENCE), f())[1]) for f in functions]
    return [child.result() for child in children]
