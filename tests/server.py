"""An OpenAI-compatible server on loopback. `openai-api/loop/<name>` asks it for chat completions, and
`openai/<name>` for responses."""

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


def text_of(message):
    content = message.get("content") or message.get("output") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def chat_completion(text, reason):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {"created": 0, "choices": [choice], "usage": usage}


def response(text, reason):
    cause = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reason)
    status = {"status": "incomplete" if cause else "completed"}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return status | {
        "incomplete_details": cause and {"reason": cause},
        "output": [status | {"id": "m", "type": "message", "role": "assistant", "content": content}],
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if isinstance(request.get("input"), str):
            self.answer(400, {"error": {"message": "Inspect is only asking whether reasoning summaries are allowed."}})
            return
        self.server.requests.append(request)
        reply = self.server.script(Asked(list(map(text_of, request.get("messages") or request["input"]))))
        if reply is None:
            return  # A dropped connection.
        if isinstance(reply, int):
            self.answer(reply, {"error": {"message": "scripted failure"}})
            return
        text, reason = (reply, "stop") if isinstance(reply, str) else reply
        content = chat_completion(text, reason) if "messages" in request else response(text, reason)
        self.answer(200, {"id": "1", "model": request["model"], **content})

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
