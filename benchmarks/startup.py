"""What a process pays to import the graph builder."""

import subprocess
import sys

from timing import best

# The peak of this image alone. getrusage would count that of the process that started it.
_PEAK = "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"


class Startup:
    """The start-up workloads. Each public method returns the figure that its docstring names."""

    def __init__(self, engine: str) -> None:
        self._program = f"from {engine.removesuffix('-graph')}.graph import StateGraph"

    def start(self) -> float:
        """A process that imports `StateGraph`, in ms"""
        return best(lambda: subprocess.call([sys.executable, "-c", self._program]), 0) / 1000

    def start_size(self) -> float:
        """Its memory, in MB"""
        return int(subprocess.check_output([sys.executable, "-c", f"{self._program}; {_PEAK}"])) / 1000
