"""The desk's agent on a shop of its own, for `agentcore test under_test:agent cases.yaml`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from app import make_agent
from scripted_model import scripted_model
from shop import Shop

from agentcore.checkpoint.sqlite import SqliteSaver

folder = TemporaryDirectory()
shop = Shop(Path(folder.name, "shop.db"))
agent = make_agent(scripted_model(seconds_per_word=0), shop, SqliteSaver(":memory:"), follow_up_seconds=20)
