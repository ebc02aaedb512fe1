"""The Chat Completions wire format, as plain dicts, for any adapter whose provider speaks it.

An adapter adds the transport: it sends `encode_request(request)`, and decodes the chunks that come back.
"""

from agentcore._toolkit.chat_completions.failures import decode_error
from agentcore._toolkit.chat_completions.replies import StreamDecoder, decode_stream
from agentcore._toolkit.chat_completions.reply_encoder import ReplyEncoder
from agentcore._toolkit.chat_completions.requests import encode_request

__all__ = ["ReplyEncoder", "StreamDecoder", "decode_error", "decode_stream", "encode_request"]
