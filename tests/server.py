"""A server on loopback for the providers' real SDKs. `openai-api/loop/<name>` asks it for chat completions,
`openai/<name>` for responses, and `anthropic/`, `google/` and `bedrock/` each in their own way. It also has
OpenAI's batch API, where a batch is answered when it is first polled."""

import json
import math
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager, suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.processes import started
from tests.scripted import Asked, fair
from tests.wire import BY_PATH, Failed, Said


def embedding(text):
    """Counts of words, and a constant by which any two texts are somewhat alike."""
    counts = Counter(zlib.crc32(word.encode()) % 63 for word in text.lower().split())
    length = math.hypot(*counts.values()) or 1
    return [1.0, *(counts[at] / length for at in range(63))]


def wire_at(path):
    return next(wire for part, wire in BY_PATH.items() if part in path)


class Server(ThreadingHTTPServer):
    """`script` returns a reply's text, a (text, finish reason) pair, an HTTP status, a `Said` or a `Failed`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.script = fair
        self.requests = []
        self.deleted = lambda user: None
        self.headers_of_deletes = []
        self.files, self.batches = {}, {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply_to(self, wire, request):
        """A status and a document, or None to drop the connection."""
        self.requests.append(request)
        reply = self.script(Asked(wire.turns(request), body=request))
        if reply is None:
            return None
        if isinstance(reply, int | Failed):
            failed = Failed(reply) if isinstance(reply, int) else reply
            return failed.status, wire.error(failed)
        said = reply if isinstance(reply, Said) else Said(reply) if isinstance(reply, str) else Said(*reply)
        return 200, wire.reply(said, said.model or request["model"])

    def finished(self, name):
        batch = self.batches[name]
        if "output_file_id" not in batch:
            results = []
            for line in map(json.loads, self.files[batch["input_file_id"]].splitlines()):
                if reply := self.reply_to(wire_at(line["url"]), line["body"]):
                    response = {"status_code": reply[0], "body": reply[1]}
                    results.append(json.dumps({"custom_id": line["custom_id"], "response": response}))
            self.files[name] = "\n".join(results)
            counts = {"completed": len(results), "failed": 0, "total": len(results)}
            batch.update(status="completed", output_file_id=name, request_counts=counts)
        return batch

    @contextmanager
    def holding(self, command, script, after):
        """A `persona-audit` process that has had so many replies, and waits for the next until the block ends."""
        waiting, released = threading.Event(), threading.Event()

        def held(asked):
            if len(self.requests) > after:
                waiting.set()
                released.wait(60)
            return script(asked)

        self.script = held
        process = started("persona-audit", *command)
        try:
            assert waiting.wait(120)
            yield process
            process.join()
        finally:
            process.kill()
            released.set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        match self.path.split("/")[2:]:
            case ["batches", name]:
                self.answer(200, json.dumps(self.server.finished(name)))
            case ["files", name, "content"]:
                self.answer(200, self.server.files[name], "application/jsonl")
            case _:
                self.answer(404, "{}")

    def do_DELETE(self):
        self.server.headers_of_deletes.append(self.headers)
        self.server.deleted(self.path.rpartition("/")[2])
        self.answer(200, "{}")

    def do_POST(self):
        body, name = self.rfile.read(int(self.headers["Content-Length"])), uuid4().hex
        if self.path.endswith("/files"):
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            (file,) = (part for part in form.walk() if part.get_filename())
            self.server.files[name] = file.get_payload(decode=True).decode()
            self.answer(200, json.dumps({"id": name, "object": "file"}))
            return
        if not body:
            return  # The client was killed after it sent the headers.
        request = json.loads(body)
        if self.path.endswith("/batches"):
            self.server.batches[name] = request | {"id": name, "status": "in_progress", "created_at": int(time.time())}
            self.answer(200, json.dumps(self.server.batches[name]))
            return
        if self.path.endswith("/embeddings"):
            vectors = [{"index": at, "embedding": embedding(text)} for at, text in enumerate(request["input"])]
            self.answer(200, json.dumps({"object": "list", "data": vectors, "model": request["model"]}))
            return
        wire = wire_at(self.path)
        if "count_tokens" in self.path:
            self.answer(200, '{"input_tokens": 5}')
            return
        if isinstance(request.get("input"), str):
            self.fail(wire, Failed(400, "Inspect is only asking whether reasoning summaries are allowed."))
            return
        request.setdefault("model", self.path.rpartition("/")[2].partition(":")[0])
        if not (reply := self.server.reply_to(wire, request)):
            return  # A dropped connection.
        status, document = reply
        if status == 200 and (request.get("stream") or "alt=sse" in self.path):
            self.answer(200, wire.stream(document), "text/event-stream")
        else:
            self.answer(status, json.dumps(document))

    def fail(self, wire, failed):
        self.answer(failed.status, json.dumps(wire.error(failed)))

    def answer(self, status, text, kind="application/json"):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
