"""Stands at a sidecar's URL, to make a real sidecar's answers fail in ways that are hard to time."""

import contextlib
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from kvferry._attach import AttachSocket

LOSE_THE_ANSWER = object()
OVERLOADED = (429, {"code": "overloaded", "detail": "no room"})


class Relay(ThreadingHTTPServer):
    """`interfere(method, path)` gives a status and a body to answer with, LOSE_THE_ANSWER, or None."""

    def __init__(self, sidecar_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sidecar_url = sidecar_url
        self.interfere = lambda method, path: None
        self.answered = []

    def count(self, method, status):
        return self.answered.count((method, status))


class _Handler(BaseHTTPRequestHandler):
    def _relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        interference = self.server.interfere(self.command, self.path)
        status, answer = interference if isinstance(interference, tuple) else self._forward(body)
        if interference is not LOSE_THE_ANSWER:
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
            self.server.answered.append((self.command, status))

    def _forward(self, body):
        with contextlib.closing(http.client.HTTPConnection(self.server.sidecar_url.removeprefix("http://"))) as sidecar:
            sidecar.request(self.command, self.path, body or None, dict(self.headers))
            response = sidecar.getresponse()
            return response.status, json.load(response)

    do_GET = do_PUT = do_PATCH = do_DELETE = _relay


@contextlib.contextmanager
def relay_to(sidecar_url):
    """Clients make all their calls by REST meanwhile, as they do for long bodies and to the previous release."""
    with Relay(sidecar_url) as relay, mock.patch.object(AttachSocket, "open_line", return_value=None):
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
