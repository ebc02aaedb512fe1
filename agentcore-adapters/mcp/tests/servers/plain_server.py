"""A server of the 2025 protocol, without the SDK: it starts at once, and can misbehave."""

import json
import os
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMES = ["pid", "answer", "about", "die", "die_reading", "forget", "break_off", "fail_with"]
NAMES += json.loads(os.environ.get("MORE_TOOLS", "[]"))
sessions, calls = set(), []


def describe(name):
    if not isinstance(name, str):
        return name
    hints = {"readOnlyHint": name == "die_reading"}
    return {"name": name, "description": "A tool.", "inputSchema": {"type": "object"}, "annotations": hints}


def call(name, arguments):
    calls.append(name)
    if name.startswith("die"):
        os._exit(1)
    if name == "answer":
        return arguments
    if name == "forget":
        sessions.clear()
    about = {"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "calls": calls}
    value = {"pid": os.getpid(), "about": about}.get(name, name)
    return {"result": {"content": [], "structuredContent": {"value": value}}}


def respond(request):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        body = {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        }
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        body = {"result": {"tools": [describe(name) for name in NAMES[start : start + 3]]}}
        if start + 3 < len(NAMES):
            body["result"]["nextCursor"] = "0" if "--endless" in sys.argv else str(start + 3)
    elif method == "tools/call":
        body = call(params["name"], params["arguments"])
    else:
        body = {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session, params = self.headers["Mcp-Session-Id"], request.get("params", {})
        if self.path.startswith("/private") and self.headers["Authorization"] != "Bearer right-key":
            error = {"code": -32001, "message": f"Bad key {self.headers['Authorization']} at {self.path}"}
            self.reply(401, json.dumps({"jsonrpc": "2.0", "id": None, "error": error}))
        elif request["method"] == "initialize":
            sessions.add(session := uuid.uuid4().hex)
            self.reply(200, respond(request), {"Mcp-Session-Id": session})
        elif session not in sessions:
            self.reply(404 if session else 400)
        elif "id" not in request:
            self.reply(202)
        elif params.get("name") == "fail_with":
            self.reply(params["arguments"]["status"], "<html>", {"Content-Type": "text/html"})
        elif params.get("name") != "break_off":
            self.reply(200, respond(request))

    def do_DELETE(self):
        self.reply(200)

    def reply(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *details):
        pass


if "--http" in sys.argv:
    http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{http.server_port}", flush=True)
    http.serve_forever()
if pid_file := os.environ.get("PID_FILE"):
    with open(pid_file, "w") as file:
        file.write(str(os.getpid()))
for line in sys.stdin:
    if "id" in (message := json.loads(line)) and "--mute" not in sys.argv:
        print(respond(message), flush=True)
if "--stubborn" in sys.argv:
    time.sleep(60)
