"""An encoding that equal values share, whatever the order of their dicts and in whichever process."""

from agentcore._journal.codec import make_encoder

canonical = make_encoder(sorts_maps=True)
"""For digests; it cannot be decoded. Raises UnstorableValueError."""
