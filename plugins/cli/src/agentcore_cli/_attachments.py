"""What `--attach` and `/attach` name: an image, a document or a text file."""

from __future__ import annotations

import os

from agentcore import AgentCoreError, Attachment, Capabilities


def read_attachment(source: str, capabilities: Capabilities) -> Attachment:
    """Read a file or a URL to send with a message, and refuse one that the model cannot read."""
    try:
        if source.lower().startswith(("http://", "https://")):
            found = Attachment.from_url(source)
        else:
            found = Attachment.from_path(os.path.expanduser(source))
    except (OSError, ValueError) as error:
        cause = f"{error.strerror}. Check the path." if isinstance(error, OSError) else error
        raise AgentCoreError(f"Cannot attach {source}: {cause}") from None
    if found.text is not None:
        return found
    if found.media_type.startswith("text/") and found.data is not None:
        raise AgentCoreError(
            f"Cannot attach {source}: it is not UTF-8 or UTF-16, nor clearly Windows-1252. Save it as UTF-8."
        )
    if not (capabilities.images if found.is_image else capabilities.files):
        raise AgentCoreError(f"Cannot attach {source}: the model reads no {found.media_type}. Try another.")
    return found
