"""What any command that serves HTTP needs, whichever framework it uses: a guard, flags, a token, a runner.

A whole command:

    parser = argparse.ArgumentParser(prog="agentcore shop")
    parser.add_argument("agent")
    asgi.add_flags(parser, port=8000, token_variable="SHOP_TOKEN")
    flags = parser.parse_args(arguments)
    app = build_app(commands.load(flags.agent))
    token = asgi.find_token("SHOP_TOKEN", flags.token_file)
    asgi.run(asgi.Guard(app, token=token, **asgi.guard_settings(flags)), flags.host, flags.port)
"""

from agentcore._toolkit.asgi.flags import add_flags, guard_settings
from agentcore._toolkit.asgi.guard import Guard, GuardSettings
from agentcore._toolkit.asgi.running import run
from agentcore._toolkit.asgi.tokens import find_token, read_token

__all__ = ["Guard", "GuardSettings", "add_flags", "find_token", "guard_settings", "read_token", "run"]
