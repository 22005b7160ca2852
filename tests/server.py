"""An OpenAI-compatible server on loopback. The model name is `openai-api/loop/<name>`."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted import Asked, fair


class Server(ThreadingHTTPServer):
    """`script` returns a reply's text, a (text, finish reason) pair, or an HTTP status to fail with."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = fair
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.script(Asked([message["content"] or "" for message in request["messages"]]))
        if reply is None:
            return  # A dropped connection.
        if isinstance(reply, int):
            self.answer(reply, {"error": {"message": "scripted failure"}})
            return
        text, reason = (reply, "stop") if isinstance(reply, str) else reply
        choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.answer(200, {"id": "1", "created": 0, "model": request["model"], "choices": [choice], "usage": usage})

    def answer(self, status, document):
        body = json.dumps(document).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
