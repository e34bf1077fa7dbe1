"""A package index on the loopback interface, which can misbehave."""

import base64
import hashlib
import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


class Index(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.yanked, self.served = {}, set(), 0
        self.ranges, self.html, self.password, self.failures, self.stalls = True, False, None, 0, False
        # Upload times and Requires-Python by file name, and a page to give for every project.
        self.uploaded, self.requires_python, self.page = {}, {}, None
        # So many answers with a file's bytes break off half way.
        self.breaks = 0
        # Until this time, it answers 429 and says when to come back.
        self.busy_until = 0
        self.asked = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/simple"

    def add(self, *wheels):
        self.files.update({wheel.name: wheel.read_bytes() for wheel in wheels})

    def handle_error(self, request, address):
        """A client may hang up."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.asked.append(self.path)
        if index.stalls:
            return index.closing.wait(60)
        if (seconds := index.busy_until - time.monotonic()) > 0:
            return self.answer(429, headers={"Retry-After": math.ceil(seconds)})
        if index.failures:
            index.failures -= 1
            return self.answer(503)
        if (
            index.password
            and self.headers["Authorization"] != "Basic " + base64.b64encode(f"user:{index.password}".encode()).decode()
        ):
            return self.answer(401)
        name = unquote(self.path.partition("?")[0].strip("/").rpartition("/")[2])
        if self.path.startswith("/simple/"):
            return self.page(name)
        if name not in index.files:
            return self.answer(404)
        return self.file(index.files[name])

    do_HEAD = do_GET

    def page(self, project):
        index = self.server
        if index.page is not None:
            return self.answer(200, index.page, {"Content-Type": "text/html"})
        hashes = {
            n: hashlib.sha256(d).hexdigest()
            for n, d in index.files.items()
            if n.startswith(project.replace("-", "_") + "-")
        }
        if not hashes:
            return self.answer(404)
        if index.html:
            links = (
                f'<a href="/files/{quote(n)}#sha256={h}"{" data-yanked" * (n in index.yanked)}>{n}</a>'
                for n, h in hashes.items()
            )
            return self.answer(200, "".join(links).encode(), {"Content-Type": "text/html"})
        files = [
            {
                "filename": n,
                "url": f"/files/{quote(n)}",
                "hashes": {"sha256": h},
                "yanked": n in index.yanked,
                "size": len(index.files[n]),
                "requires-python": index.requires_python.get(n),
            }
            for n, h in hashes.items()
        ]
        for file in files:
            if file["filename"] in index.uploaded:  # uv refuses a null
                file["upload-time"] = index.uploaded[file["filename"]]
        body = json.dumps({"meta": {"api-version": "1.0"}, "name": project, "files": files}).encode()
        return self.answer(200, body, {"Content-Type": "application/vnd.pypi.simple.v1+json"})

    def file(self, data):
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span and self.server.ranges:
            part = data[int(span[1]) : int(span[2]) + 1]
            return self.answer(206, part, {"Content-Range": f"bytes {span[1]}-{span[2]}/{len(data)}"})
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        if self.headers["If-None-Match"] == tag:
            return self.answer(304, headers={"ETag": tag})
        return self.answer(200, data, {"ETag": tag})

    def answer(self, code, body=b"", headers=()):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            if self.server.breaks and self.path.startswith("/files/"):
                self.server.breaks -= 1
                body = body[: len(body) // 2]
            self.server.served += len(body)
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
