"""What any adapter that calls a server needs, whichever HTTP library it uses."""

from agentcore._contract.outcomes import GATEWAY_FAILURES, was_never_sent
from agentcore._toolkit.network.clients import PerLoop
from agentcore._toolkit.network.failures import decode_transport_error, retry_after, system_reason
from agentcore._toolkit.network.origins import Origin, origin_of
from agentcore._toolkit.network.secrets import check_key, describe_for_log, hide_secrets, hide_url_secrets
from agentcore._toolkit.network.tls import shared_ssl_context

__all__ = [
    "GATEWAY_FAILURES",
    "Origin",
    "PerLoop",
    "check_key",
    "decode_transport_error",
    "describe_for_log",
    "hide_secrets",
    "hide_url_secrets",
    "origin_of",
    "retry_after",
    "shared_ssl_context",
    "system_reason",
    "was_never_sent",
]
