"""A process that dies after a given write to the journal, without the cost of a process."""

from contextlib import contextmanager, suppress


class Died(BaseException):
    """Stands for the end of the process: from then on, it writes nothing."""


@contextmanager
def dying_after(saver, writes):
    """The block lives until it has made that many writes, to the records or to the index."""
    left = [writes]

    def mortal(write):
        def guarded(*arguments, **keywords):
            if left[0] <= 0:
                raise Died
            result = write(*arguments, **keywords)
            left[0] -= 1
            if left[0] == 0:
                raise Died
            return result

        return guarded

    saver.commit_together = lambda commits: False  # So that it can die between any two writes.
    saver.append_records, saver.put_thread = mortal(saver.append_records), mortal(saver.put_thread)
    try:
        with suppress(Died):
            yield
    finally:
        del saver.append_records, saver.put_thread, saver.commit_together


def crashes(saver, writes, call):
    """Make the call in a process that dies so. False if it got as far as telling how its run ended."""
    with dying_after(saver, writes):
        call()
    return saver.get_thread("t").status == "running"
