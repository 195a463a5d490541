"""A proxy that counts what each arm costs, as the servers report it, and lends peers our checks and graders.

An arm's calls carry a `cache_salt`, so its prefix cache starts cold. Replies are recorded, so a run resumes.
"""

import json
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from critgraph.evaluation.cache import CallCache
from critgraph.models.keys import digest
from critgraph.models.sizes import named_billions


class Meter(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, servers, work):
        super().__init__(("127.0.0.1", 0), Handler)
        self.servers, self.work, self.functions = servers, work, {}
        self.spent, self.asked, self.lock = defaultdict(Counter), Counter(), threading.Lock()
        self.record = CallCache(work / "record.sqlite")
        self.client = httpx2.Client(timeout=None, limits=httpx2.Limits(max_connections=None))
        self.root = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, arm, shares=None):
        """An arm that `shares` another's record gets the same reply to the same request, at the same charge."""
        return f"{self.root}/{shares or arm}/{arm}/v1"

    def complete(self, record, arm, request):
        key = digest(record, json.dumps(request, sort_keys=True))
        with self.lock:
            # Each repeat of a sampled request is another sample.
            self.asked[arm, key] += 1
            number = self.asked[arm, key] if request.get("temperature") != 0 else 0

        sent = []

        def send():
            sent.append(True)
            url = f"{self.servers[request['model']]}/chat/completions"
            salted = request | {"cache_salt": digest(str(self.work), record)}
            return self.client.post(url, json=salted).raise_for_status().json()

        reply = self.record.keep(f"{key}:{number}", send, lasting=True)
        usage = reply["usage"]
        uncached = usage["prompt_tokens"] - ((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        compute = (uncached + usage["completion_tokens"]) * named_billions(request["model"])
        with self.lock:
            self.spent[arm].update(
                calls=1,
                replayed=not sent and self.asked[arm, key] == 1,
                input=usage["prompt_tokens"],
                uncached=uncached,
                output=usage["completion_tokens"],
                compute=compute,
            )
        return reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        first, *rest = self.path.strip("/").split("/")
        try:
            result = self.server.complete(first, rest[0], given) if rest else self.server.functions[first](*given)
            status, body = 200, json.dumps(result).encode()
        except httpx2.HTTPStatusError as error:
            with self.server.lock:
                self.server.spent[rest[0]].update(refused=1)
            status, body = error.response.status_code, error.response.content
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
