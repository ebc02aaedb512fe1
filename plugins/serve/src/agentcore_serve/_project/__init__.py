"""A project that a langgraph.json describes."""

from .file import PROJECT_FILE, Project, read_project
from .graphs import load_graphs
from .process import prepare_process
from .store import open_store

__all__ = ["PROJECT_FILE", "Project", "load_graphs", "open_store", "prepare_process", "read_project"]
