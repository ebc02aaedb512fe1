"""One turn as its caller sees it. start.py starts it, and replies.py and events.py report it."""
