"""The interactive chat: line editing, slash commands, approvals and Markdown on a terminal."""
