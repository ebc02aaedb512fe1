"""One turn as its caller sees it. handler.py starts it, and replies.py and events.py report it."""
