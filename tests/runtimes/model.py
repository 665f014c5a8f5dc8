"""A model on loopback that follows scripts.

A script is a generator. It yields each `Reply`, or just a shell command, and is sent the tool output that the
runtime then gives the model. A prompt selects its script with the marker that `Model.marker` returns.
"""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from inspect import GEN_CREATED, getgeneratorstate
from typing import NamedTuple

from runtimes import protocols


class Reply(NamedTuple):
    text: str = ""
    think: str = ""
    shell: str = ""
    tool: dict | None = None
    """A call in the runtime's own terms: `name` and `args`."""


class Model(ThreadingHTTPServer):
    def __init__(self, shell_call):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.outputs = []
        """Each command with its output, as the model received it."""
        self._shell_call = shell_call
        self._scripts, self._commands, self._failures = {}, {}, []
        self._numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def marker(self, script):
        marker = f"(script {self.server_port}.{next(self._numbers)})"
        self._scripts[marker] = script
        return marker

    def forget(self):
        """Give up the scripts of a runtime that was killed."""
        self._scripts.clear()

    def check(self):
        """Raise what a script raised, and fail if one did not reach its end."""
        if self._failures:
            raise self._failures[0]
        assert not self._scripts, f"the runtime stopped early, after {self.outputs[-1:]}"

    def answer(self, request, protocol):
        self.requests.append(request)
        reply = self._next(request)
        calls = [self._shell_call(reply.shell)] if reply.shell else [reply.tool] if reply.tool else []
        return list(protocol(reply, calls, f"{self.server_port}_{next(self._numbers)}"))

    def _next(self, request):
        history = protocols.history(request)
        prompts = json.dumps(
            [m for m in history if m.get("role") == "user" or m.get("type") == "agent_message"]
        )
        # A brief may quote the prompt of a Session that is still running, and so its marker.
        prompts = re.sub(r'\\u254e(?:[^"\\]|\\[^n])*', "", prompts)
        marker = max(list(self._scripts), key=prompts.rfind, default=None)
        # A request with no tools asks for a title or a summary.
        has_tools = request.get("tools") or any(m.get("type") == "additional_tools" for m in history)
        if not has_tools or not marker or marker not in prompts:
            return Reply("OK.")
        script, output = self._scripts[marker], protocols.last_output(request)
        if command := self._commands.pop(marker, None):
            self.outputs.append((command, output))
        try:
            reply = script.send(None if getgeneratorstate(script) == GEN_CREATED else output)
        except StopIteration as end:
            del self._scripts[marker]
            return end.value or Reply("Done.")
        except Exception as failure:  # noqa: BLE001 (`check` raises it in the test's own thread)
            self._failures.append(failure)
            del self._scripts[marker]
            return Reply("Failed.")
        reply = Reply(shell=reply) if isinstance(reply, str) else reply
        self._commands[marker] = reply.shell
        return reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path.endswith(("count_tokens", "countTokens")):
            return self._send('{"input_tokens": 100, "totalTokens": 100}')
        if path.endswith(":generateContent"):
            return self._send(json.dumps(next(protocols.gemini(Reply("OK."), [], 0))))
        for suffix, protocol in protocols.BY_PATH.items():
            if path.endswith(suffix):
                stream = "".join(
                    f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n"
                    for event in self.server.answer(request, protocol)
                )
                return self._send(
                    stream + "data: [DONE]\n\n" * (protocol is protocols.chat), "text/event-stream"
                )
        return self.send_error(404)

    def log_message(self, *_):
        pass

    def _send(self, text, content_type="application/json"):
        data = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
