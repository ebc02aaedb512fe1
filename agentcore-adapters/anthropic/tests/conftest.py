"""A scripted Claude on loopback, for the real SDK. It refuses what Anthropic refuses."""

import base64
import json
import os
import re
import struct
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

import pytest

from agentcore import default_registry

THINKING = ("thinking", "redacted_thinking")
FIELDS = {"anthropic_version", "cache_control", "container", "max_tokens", "messages", "metadata", "model"}
FIELDS |= {"output_config", "stop_sequences", "stream", "system", "thinking", "tool_choice", "tools"}
SAMPLING = {"temperature", "top_k", "top_p"}
UNENFORCED = {"maxLength", "maximum", "minLength", "minimum", "not", "oneOf", "prefixItems"}


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


@dataclass
class Request:
    path: str
    headers: dict
    data: bytes
    port: int
    """The client's, which tells its connections apart."""

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def model(self):
        return self.body.get("model") or re.search(r"models?/(.+)[/:]\w", self.path)[1]

    @property
    def version(self):
        major, minor = re.search(r"-(\d)(?:-(\d)\b)?", self.model).groups()
        return int(major), int(minor or 0)

    @property
    def is_for_bedrock(self):
        return self.path.startswith("/model/")


def signature_at(body, turn):
    """A signature that is bound to the tools, the system prompt and the messages before this turn."""
    prefix = json.dumps([body.get("tools"), body.get("system"), body["messages"][:turn]])
    return sha256(re.sub(r', "cache_control": {.*?}', "", prefix).encode()).hexdigest()


def check_settings(request):
    body, version = request.body, request.version
    api_version = body.get("anthropic_version") or request.headers["anthropic-version"]
    known = FIELDS | (SAMPLING if "2023" in api_version else set())
    require(body.keys() <= known, f"{body.keys() - known}: Extra inputs are not permitted")
    require(body["max_tokens"] <= (8192 if version < (3, 7) else 32000), "max_tokens: too large")
    require(not (request.is_for_bedrock and "cache_control" in body), "cache_control: not permitted")
    require(not request.is_for_bedrock or api_version == "bedrock-2023-05-31", "Invalid API version")
    require(request.data.count(b'"cache_control"') <= 4, "A maximum of 4 blocks with cache_control")
    require(all(text.strip() for text in body.get("stop_sequences", ())), "stop_sequences: whitespace")
    require(version < (4, 7) or not body.keys() & SAMPLING, "`temperature` is deprecated for this model")
    require(not {"temperature", "top_p"} <= body.keys(), "`temperature` and `top_p` cannot both be specified")

    thinking = body.get("thinking", {})
    kind = thinking.get("type")
    is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require("tools" in body or "tool_choice" not in body, "tool_choice may only be specified with tools")
    require(not is_forced or version < (5, 1) or "haiku" in request.model, "tool_choice: not supported")
    require(kind != "adaptive" or version >= (4, 6), "adaptive thinking is not supported on this model")
    require(kind != "disabled" or version < (5, 5) or "haiku" in request.model, "disabled is not supported")
    require(kind not in ("adaptive", "enabled") or "temperature" not in body, "temperature: only 1")
    if kind == "enabled":
        require(version < (4, 7), "thinking.type.enabled is not supported for this model")
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens: out of range")
        require(not is_forced, "Thinking may not be enabled when tool_choice forces tool use")


def check_schemas(body):
    tools = body.get("tools", [])
    names = [tool["name"] for tool in tools]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for schema in (tool["input_schema"] for tool in tools if "input_schema" in tool):
        require(schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}, "top level")
        require(
            all(re.fullmatch(r"[\w.-]{1,64}", key, re.A) for key in schema["properties"]), "Property keys"
        )

    def check(schema):
        require(not schema.keys() & UNENFORCED, "output_config.format.schema: not supported")
        require(schema.get("type") != "object" or schema["additionalProperties"] is False, "must be false")
        return schema

    if format := body.get("output_config", {}).get("format"):
        json.loads(json.dumps(format["schema"]), object_hook=check)
        for name, definition in format["schema"].get("$defs", {}).items():
            require(f'"#/$defs/{name}"' not in json.dumps(definition), "Circular reference detected")
        require('"enabled": true' not in json.dumps(body["messages"]), "Citations cannot be enabled")


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check_blocks(request, blocks):
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            precedes_thinking = any("thinking" in later["type"] for later in blocks[index:])
            require(
                block["text"] if precedes_thinking else block["text"].strip(),
                "text content blocks must contain non-whitespace text",
            )
        elif block["type"] == "tool_result":
            content = as_blocks(block.get("content", []))
            check_blocks(request, content)
            kinds = {each["type"] for each in content}
            require(not block.get("is_error") or kinds == {"text"}, "an error's content must be text")
        elif block["type"] in ("image", "document") and block["source"]["type"] == "base64":
            allowed = "image/(png|jpeg|gif|webp)" if block["type"] == "image" else "application/pdf"
            require(re.fullmatch(allowed, block["source"]["media_type"]), "media_type: not allowed")
        elif block["type"] in ("image", "document"):
            require("/v1/messages" in request.path, "URL sources are not supported")


def check_turns(request):
    body = request.body
    turns = [{**turn, "content": as_blocks(turn["content"])} for turn in body["messages"]]
    check_blocks(request, as_blocks(body.get("system", ())))
    require(turns and turns[0]["role"] == "user", "messages: the first must be the user's")
    ids, open_ids, searches, documents = [], [], set(), 0
    for index, turn in enumerate(turns):
        blocks = turn["content"]
        require(
            turn["role"] == ("assistant" if index % 2 else "user") and blocks, f"messages.{index}: invalid"
        )
        check_blocks(request, blocks)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(results)]]
        require(
            results == leading and sorted(results) == sorted(open_ids), "`tool_use` without `tool_result`"
        )
        open_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += open_ids
        require(blocks[-1]["type"] not in THINKING, "The final block cannot be `thinking`")
        for block in blocks:
            documents += block["type"] == "document"
            if block["type"] == "thinking":
                is_valid = block["signature"] == signature_at(body, index)
                require(is_valid or (request.version < (5, 1) and block["signature"]), "Invalid `signature`")
            elif block["type"] == "server_tool_use":
                searches.add(block["id"])
            elif block["type"] == "web_search_tool_result":
                require(block["tool_use_id"] in searches, "unexpected `tool_use_id`")
                searches.remove(block["tool_use_id"])
            elif block["type"] == "text":
                cited = [each.get("document_index", -1) for each in block.get("citations", ())]
                require(all(number < documents for number in cited), "Invalid document index")
        is_running = index == len(turns) - 1 or (index == len(turns) - 2 and open_ids)
        is_results_only = len(results) == len(blocks)
        require(
            not searches or is_results_only or (index % 2 and (is_running or open_ids)), "no search result"
        )
    require(len(set(ids)) == len(ids), "`tool_use` ids must be unique")
    require(all(re.fullmatch(r"[a-zA-Z0-9_-]+", id) for id in ids), "tool_use.id: should match pattern")
    is_paused = any(block["type"] == "server_tool_use" for block in turns[-1]["content"])
    require(turns[-1]["role"] == "user" or is_paused, "This model does not support assistant message prefill")
    if body.get("thinking", {}).get("type") == "enabled":
        start = max(at for at in range(0, len(turns), 2) if turns[at]["content"][0]["type"] != "tool_result")
        first_blocks = [turn["content"][0]["type"] for turn in turns[start + 1 : start + 2]]
        require(all(kind in THINKING for kind in first_blocks), "Expected `thinking` or `redacted_thinking`")


def block_events(index, block):
    """A block as Anthropic streams it: an empty start, its fields in pieces, and a stop."""

    def halves(kind, field, text):
        middle = len(text) // 2
        return [{"type": kind, field: piece} for piece in (text[:middle], text[middle:])]

    start, deltas = dict(block), []
    if block["type"] == "text":
        deltas = [{"type": "citations_delta", "citation": each} for each in start.pop("citations", ())]
        deltas += halves("text_delta", "text", block["text"])
        start["text"] = ""
    elif block["type"] == "thinking":
        deltas = halves("thinking_delta", "thinking", block["thinking"])
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        start.update(thinking="", signature="")
    elif "input" in block:
        written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        deltas = halves("input_json_delta", "partial_json", written)
        start["input"] = {}
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def aws_frame(event):
    """An event in the binary framing of AWS's streams."""
    headers = {":message-type": "event", ":event-type": "chunk"}
    payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    if event["type"] == "error":
        headers = {":message-type": "exception", ":exception-type": event["error"]["type"]}
        payload = {"message": event["error"]["message"]}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(data) + 16, len(head))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + data
    return frame + struct.pack(">I", zlib.crc32(frame))


class Claude:
    """Plays the replies that a test queues, in order. A request that it refuses fails the test."""

    key = "sk-ant-test-0123456789abcdef"

    def __init__(self):
        self.url = ""
        self.requests = []
        self.refusals = []
        self.replies = []
        self.client_left = threading.Event()

    @property
    def body(self):
        """Of the last request."""
        return self.requests[-1].body

    @staticmethod
    def thinking(text):
        return {"type": "thinking", "thinking": text}

    @staticmethod
    def call(name, id="toolu_1", **args):
        return {"type": "tool_use", "id": id, "name": name, "input": args, "caller": {"type": "direct"}}

    @staticmethod
    def search(id="srvtoolu_1"):
        """A search's call, and its result."""
        page = {"type": "web_search_result", "url": "https://example.com/oslo", "encrypted_content": "c2VhbA"}
        call = {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "Oslo"}}
        return call, {"type": "web_search_tool_result", "tool_use_id": id, "content": [page]}

    @staticmethod
    def cited(text, url="https://example.com/oslo", title="Oslo"):
        place = {"type": "web_search_result_location", "url": url, "title": title, "encrypted_index": "aQ"}
        return {"type": "text", "text": text, "citations": [place]}

    def says(self, *blocks, stop=None, usage=None, then=None, **outcome):
        """Queue a reply, which costs 10 + 5 tokens. A text stands for its block, and thinking gets signed.

        `then` lists what comes in place of its end: events, or "tear" or "wait" for the connection.
        """
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        stop = stop or ("tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn")
        usage = usage or {"input_tokens": 10, "output_tokens": 5}

        def events(request):
            turns = request.body["messages"]
            signature = {"signature": signature_at(request.body, len(turns) - (turns[-1]["role"] != "user"))}
            start = {"type": "message", "content": [], "usage": {**usage, "output_tokens": 1}}
            yield {"type": "message_start", "message": start}
            yield {"type": "ping"}
            for index, block in enumerate(blocks):
                yield from block_events(index, signature | block if block["type"] == "thinking" else block)
            counts = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
            end = {"type": "message_delta", "delta": {"stop_reason": stop, **outcome}, "usage": counts}
            yield from [end, {"type": "message_stop"}] if then is None else then

        self.replies.append(lambda handler, request: handler.stream(events(request), request))
        return self

    def fails(self, status, message="It failed.", type="invalid_request_error", headers=None, **details):
        error = {"type": "error", "error": {"type": type, "message": message, **details}}
        return self.answers(status, json.dumps(error), headers=headers)

    def answers(self, status, text, media_type="application/json", headers=None):
        headers = {"content-type": media_type, **(headers or {})}
        self.replies.append(lambda handler, _: handler.answer(status, text, headers))
        return self


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(OSError):  # The client has left.
            super().handle()

    def do_POST(self):
        claude = self.server.claude
        data = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(unquote(self.path), headers, data, self.client_address[1])
        claude.requests.append(request)
        try:
            check_settings(request)
            check_schemas(request.body)
            check_turns(request)
            require(claude.replies, "No reply is queued")
        except Refusal as refusal:
            claude.refusals.append(f"{refusal}, in {request.body}")
            error = {"type": "invalid_request_error", "message": str(refusal)}
            self.answer(400, json.dumps({"error": error}), {"content-type": "application/json"})
        else:
            claude.replies.pop(0)(self, request)

    def answer(self, status, text, headers):
        self.start(status, {**headers, "content-length": len(text.encode())})
        self.wfile.write(text.encode())

    def stream(self, events, request):
        media_type = "application/vnd.amazon.eventstream" if request.is_for_bedrock else "text/event-stream"
        self.start(200, {"content-type": media_type, "transfer-encoding": "chunked"})
        for event in events:
            if event == "wait":
                with suppress(OSError):
                    self.rfile.read(1)
                self.server.claude.client_left.set()
            if event in ("tear", "wait"):
                self.close_connection = True
                return
            text = f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n"
            data = aws_frame(event) if request.is_for_bedrock else text.encode()
            with suppress(ConnectionError):  # A client may leave before the "wait" is reached.
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def claude(monkeypatch, tmp_path):
    """The scripted Claude, in an environment that holds only its address and its key."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "CLOUD_ML_", "GOOGLE_")):
            monkeypatch.delenv(name)
    claude = Claude()
    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        server.claude = claude
        claude.url = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", claude.key)
        monkeypatch.setenv("no_proxy", "*")
        # boto3 must find nothing of the machine's, and ask no metadata service.
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield claude
        server.shutdown()
    assert not claude.refusals


@pytest.fixture
def build(claude):
    def build(name="claude-sonnet-5-5", prefix="anthropic", **settings):
        return default_registry.models.build(f"{prefix}:{name}", **{"max_retries": 0, **settings})

    return build
