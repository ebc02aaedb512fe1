"""How a test meets nodes and tools in other processes: through files, and by waiting."""

import time
from pathlib import Path


class Folder:
    def __init__(self, path):
        self.path = Path(path)

    def note(self, name, line=""):
        with open(self.path / name, "a") as file:
            file.write(f"{line}\n")

    def lines(self, name):
        path = self.path / name
        return path.read_text().split("\n")[:-1] if path.exists() else []

    def wait_for(self, name, count=1):
        eventually(lambda: len(self.lines(name)) >= count)
        return self.lines(name)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
