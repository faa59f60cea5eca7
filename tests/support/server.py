"""A loopback server that serves files by range, answers as the GDC's listing does, and can misbehave."""

import contextlib
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

FAULTS = ("drop", "cut", "429", "500", "503", "ignore-range")


class Server(ThreadingHTTPServer):
    def __init__(self, files, records=(), faults=(), fault_rate=0.0, page_limit=50, headers=None, like=None):
        """`files` maps an address to a path, or to something to send as JSON.

        `like` names a real service's way with ranges. "gdc" sends just the range, under a plain 200. "codalab-file"
        does too, and refuses a range with no end. "codalab-folder" refuses every range. CodaLab states no length.
        """
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.records, self.page_limit, self.extra_headers = files, records, page_limit, headers or {}
        self.faults, self.fault_rate, self.random, self.like = faults, fault_rate, random.Random(0), like
        self.healthy_requests = 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent, self.requests, self.injected = 0, [], set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        server.requests.append((address.path, self.headers["Range"]))
        self.fault = server.random.choice(server.faults) if server.random.random() < server.fault_rate else None
        if len(server.requests) <= server.healthy_requests:
            self.fault = None
        server.injected.add(self.fault)
        served = server.files.get(address.path)
        if self.fault == "drop":
            return
        if self.fault in ("429", "500", "503"):
            self.reply(int(self.fault), b"", {"Retry-After": "0"})
        elif address.path == "/files":
            self.reply(200, json.dumps(self.listing({k: v[0] for k, v in parse_qs(address.query).items()})).encode())
        elif served is None:
            self.reply(404, b"")
        elif isinstance(served, list):
            self.reply(200, json.dumps(served).encode())
        elif self.headers["Range"] and self.refuses_range():
            self.reply(400, b"")
        elif self.headers["Range"] and self.fault != "ignore-range":
            size = served.stat().st_size
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            first, last = int(first), min(int(last or size), size - 1)
            with served.open("rb") as file:
                file.seek(first)
                body = file.read(max(0, last + 1 - first))
            if first >= size:
                self.reply(416, b"", {"Content-Range": f"bytes */{size}"})
            elif server.like:
                self.reply(200, body)
            else:
                self.reply(206, body, {"Content-Range": f"bytes {first}-{last}/{size}"})
        else:
            self.reply(200, served.read_bytes())

    do_HEAD = do_GET

    def refuses_range(self):
        like = self.server.like
        return like == "codalab-folder" or (like == "codalab-file" and self.headers["Range"].endswith("-"))

    def listing(self, query):
        hits = sorted(self.server.records, key=lambda record: record["file_id"])
        for condition in json.loads(query["filters"])["content"]:
            field, values = condition["content"]["field"], condition["content"]["value"]
            if field == "cases.project.project_id":
                hits = [hit for hit in hits if hit["project"] in values]
            elif field in ("experimental_strategy", "data_format"):
                hits = [hit for hit in hits if hit[field] in values]
        start = int(query["from"])
        page = hits[start : start + min(int(query["size"]), self.server.page_limit)]
        page = [{field: hit[field] for field in query["fields"].split(",")} for hit in page]
        return {"data": {"hits": page, "pagination": {"count": len(page), "total": len(hits), "from": start}}}

    def reply(self, status, body, headers=None):
        self.send_response(status)
        length = {"Content-Length": len(body)}
        if (self.server.like or "").startswith("codalab"):
            length, body = {"Transfer-Encoding": "chunked"}, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        for name, value in {**length, **self.server.extra_headers, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        body = b"" if self.command == "HEAD" else body[: len(body) // 2] if self.fault == "cut" else body
        self.server.sent += len(body)
        with contextlib.suppress(ConnectionError):  # a client hangs up on a reply that ignores its range
            self.wfile.write(body)

    def log_message(self, *_):
        pass
