"""What `--attach` and `/attach` name: an image, a document or a text file."""

from __future__ import annotations

import os

from agentcore import AgentCoreError, Attachment, Capabilities


def read_attachment(source: str, capabilities: Capabilities) -> str | Attachment:
    """Read a file or a URL to send with a message.

    A text file is returned as text for the message itself, which every model reads.
    """
    try:
        if source.lower().startswith(("http://", "https://")):
            found = Attachment.from_url(source)
        else:
            found = Attachment.from_path(os.path.expanduser(source))
    except (OSError, ValueError) as error:
        cause = f"{error.strerror}. Check the path." if isinstance(error, OSError) else error
        raise AgentCoreError(f"Cannot attach {source}: {cause}") from None
    if found.text is not None:
        return f"The file {found.name}:\n\n" + found.text.strip("\n")
    if found.media_type.startswith("text/") and found.data is not None:
        raise AgentCoreError(f"Cannot attach {source}: it is not text. Save it as UTF-8.")
    if not (capabilities.images if found.is_image else capabilities.files):
        raise AgentCoreError(f"Cannot attach {source}: the model reads no {found.media_type}. Try another.")
    return found
