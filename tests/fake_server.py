"""An OpenAI-compatible server on loopback that replies from a script and records its requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18, "prompt_tokens_details": {"cached_tokens": 4}}


class FakeServer(ThreadingHTTPServer):
    """`script` is a reply or a function of the request.

    A reply is text, a message's fields, (status, text), (status, text, headers) or the bytes of a whole body.
    Of the fields, `logprobs` is a number per token, and `ending` is "cut", "stall", "early" or an error's text.
    """

    request_queue_size = 512

    def __init__(self, script, models=("served-model",)):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.models, self.bodies, self.headers = script, models, [], []
        self.stopped = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def hang(self, body=None):
        """As a script, it never replies."""
        self.stopped.wait()

    def handle_error(self, request, client_address):
        """A client that timed out has hung up."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.headers.append(self.headers)
        self.send(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        reply = self.server.script(body) if callable(self.server.script) else self.server.script
        if isinstance(reply, tuple):
            return self.send(reply[0], json.dumps({"error": {"message": reply[1]}}), *reply[2:])
        if isinstance(reply, bytes):
            return self.send(200, reply.decode())
        message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        ending, fault = {"index": 0, "finish_reason": message.pop("finish_reason", "stop")}, message.pop("ending", None)
        if (logprobs := message.pop("logprobs", None)) and body.get("logprobs"):
            ending["logprobs"] = {"content": [{"token": "t", "logprob": each, "top_logprobs": []} for each in logprobs]}
        if not body.get("stream"):
            return self.send(
                200, json.dumps({"choices": [{**ending, "message": message}], "usage": USAGE}), fault=fault
            )
        deltas = [{**message, "content": ""}, *({"content": letter} for letter in message["content"] or "")]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        if fault is None:
            chunks.append({"choices": [{**ending, "delta": {}}]})
        elif fault not in {"cut", "stall", "early"}:
            chunks.append({"error": {"message": fault}})
        if body.get("stream_options", {}).get("include_usage") and fault is None:
            chunks.append({"choices": [], "usage": USAGE})
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        self.send(200, events, kind="text/event-stream", fault=fault)

    def send(self, status, text, headers=None, kind="application/json", fault=None):
        unfinished = fault in {"cut", "stall"}
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode()) + unfinished))
        for header in (headers or {"retry-after-ms": "1"}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())
        self.close_connection |= unfinished
        if fault == "stall":
            self.server.hang()

    def log_message(self, *_):
        pass
