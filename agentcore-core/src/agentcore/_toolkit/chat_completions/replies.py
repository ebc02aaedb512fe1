"""Turns the chunks of a streamed reply into ours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentcore._contract import errors
from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk, Incomplete, Reasoning
from agentcore._contract.messages import Message, Source, Usage
from agentcore._toolkit.chat_completions.calls import CallCollector
from agentcore._toolkit.chat_completions.failures import decode_error, one_line

# DeepSeek's, Mistral's and Together's.
_OTHER_NAMES_OF_CACHED_TOKENS = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")


def decode_stream(chunks: Iterable[Mapping[str, Any] | str], source: str = "The model") -> Iterator[Chunk]:
    """Turn a whole stream of Chat Completions chunks into ours.

    Args:
        chunks: The decoded JSON of each event. The closing "[DONE]" may be among them.
        source: The subject of error messages, such as the provider's name.

    Raises:
        ModelError: The stream carries an error, is in another format, or does not end well.
    """
    decoder = StreamDecoder(source)
    for chunk in chunks:
        yield from decoder.feed(chunk)
    yield from decoder.finish()


class StreamDecoder:
    """Decodes one reply, and does no I/O: `feed` it each chunk, then call `finish`.

    Text and sources come out at once. Tool calls come out only from `finish`, when they are whole.
    """

    def __init__(self, source: str = "The model") -> None:
        self._source = source
        self._calls = CallCollector()
        self._refusal: list[str] = []
        self._cited: set[str] = set()
        self._usage: Mapping[str, Any] | None = None
        self._finish_reason: str | None = None
        self._is_done = False

    def feed(self, chunk: Mapping[str, Any] | str) -> list[Chunk]:
        """Return what one chunk, or the closing "[DONE]", delivers. Raise the error that it carries."""
        if isinstance(chunk, str):
            if chunk != "[DONE]":
                raise self._format_error()
            self._is_done = True
            return []
        try:
            if chunk.get("error"):
                raise decode_error(chunk, self._source)
            self._usage = chunk.get("usage") or self._usage  # Some servers send a running total.
            chunks = self._read_choice(chunk["choices"][0]) if chunk.get("choices") else []
            if "citations" in chunk:  # Bare links, which some servers repeat in every chunk.
                chunks += self._new_sources({"url": url} for url in chunk["citations"] or ())
            return chunks
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self._format_error() from error

    def _format_error(self) -> errors.ModelError:
        return errors.ModelError(f"{self._source} sent something that is not Chat Completions.")

    def finish(self) -> Iterator[Chunk]:
        """Yield the usage and the tool calls, or raise if the reply did not end well."""
        source = self._source
        reason = self._finish_reason
        if self._usage:
            yield _decode_usage(self._usage)
        if reason is None and self._is_done:
            raise errors.CutShortError(
                f"{source} ended its stream without a finish_reason, so the reply may not be whole. "
                'If it never sends one, ask for whole replies: options={"stream": False}.'
            )
        if reason is None:
            raise errors.CutShortError(f"{source} stopped before the end of its reply. Try again.")
        if self._refusal or reason == "content_filter":
            why = one_line("".join(self._refusal)) or "its content filter stopped the reply."
            raise errors.RefusedError(f"{source} refused: {why}")
        if reason in ("error", "abort", "insufficient_system_resource"):
            raise errors.UnavailableError(f"{source} broke off its reply ({reason}). Try again.")
        if reason in ("tool_calls", "function_call") and not self._calls:
            raise errors.ModelError(
                f"{source} says that the model called a tool, but sent no call. "
                "Check that the server's tool-call parser suits the model."
            )
        if reason in ("length", "model_length"):
            if self._calls:
                raise errors.CutShortError(
                    f"{source} met its token limit inside a tool call, which did not run. Raise max_tokens."
                )
            yield Incomplete()
        yield from self._calls.calls()

    def _read_choice(self, choice: Mapping[str, Any]) -> list[Chunk]:
        """Return the chunks that can go out at once, and keep the rest of the choice for `finish`."""
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        chunks: list[Chunk] = []
        reasoning = delta.get("reasoning_content") or delta.get("reasoning")
        if reasoning and isinstance(reasoning, str):
            chunks.append(Reasoning(reasoning))
        if content := delta.get("content"):
            chunks += [content] if isinstance(content, str) else _read_parts(content)
        if images := delta.get("images"):  # As OpenRouter delivers what a model has drawn.
            chunks += (Attachment.from_url(image["image_url"]["url"]) for image in images)
        if refusal := delta.get("refusal"):
            self._refusal.append(str(refusal))
        if fragments := delta.get("tool_calls"):
            for fragment in fragments:
                self._calls.add(fragment)
        else:
            function = delta.get("function_call") or {}  # The API's older form of a call.
            if any(function.values()):
                self._calls.add({"function": function})
        if notes := delta.get("annotations"):
            chunks += self._new_sources(note.get("url_citation") or note for note in notes)
        return chunks

    def _new_sources(self, pages: Iterable[Mapping[str, Any]]) -> Iterator[Source]:
        """Yield a Source for each page that this reply has not cited before."""
        for page in pages:
            if isinstance(url := page.get("url"), str) and url not in self._cited:
                self._cited.add(url)
                yield Source(url, page.get("title") or "")


def _read_parts(parts: list[Any]) -> Iterator[Chunk]:
    """Yield the reasoning and the text of a content that is a list, as Mistral's is."""
    for part in parts:
        if isinstance(part, Mapping) and part.get("type") == "thinking":
            if thought := Message("assistant", part.get("thinking")).text:
                yield Reasoning(thought)
        else:
            yield Message("assistant", [part]).text


def _decode_usage(usage: Mapping[str, Any]) -> Usage:
    prompt = usage.get("prompt_tokens") or 0
    total = usage.get("total_tokens")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cached = cached or next(filter(None, map(usage.get, _OTHER_NAMES_OF_CACHED_TOKENS)), 0)
    return Usage(
        input_tokens=prompt,
        # Some providers leave reasoning out of completion_tokens, but none leaves it out of the total.
        output_tokens=total - prompt if total else usage.get("completion_tokens") or 0,
        cached_tokens=cached,
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        cache_write_tokens=(usage.get("prompt_tokens_details") or {}).get("cache_write_tokens") or 0,
    )
