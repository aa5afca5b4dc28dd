"""A local server that plays a package index, a git host and GitHub's API, faults included."""

import base64
import hashlib
import json
import os
import re
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import toy_releases as toy
from tests.support.archives import zip_bytes


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = self.file_host = f"http://127.0.0.1:{self.server_port}"
        self.files, self.yanked = {}, set()
        # An HTML page states no sizes.
        self.html, self.hashes, self.ranges = False, True, True
        self.login = self.git_root = None
        # Path -> (status, headers, body).
        self.replies = {}
        # Part of a path -> what befalls the next requests for it.
        self.faults = defaultdict(list)
        # Each request's path and headers, and the bytes of all replies.
        self.requests, self.sent = [], 0
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def publish(self, version, state="needed", *, sdist=True, extra=None):
        files = toy.installed(version, state) | (extra or {})
        self.files[f"toy-{version}-py3-none-any.whl"] = zip_bytes(files)
        if sdist:
            self.files[f"toy-{version}.tar.gz"] = toy.sdist(version, state)

    def asked_for(self, part):
        return [headers for path, headers in self.requests if part in path]

    def page(self):
        files = [
            {
                "filename": name,
                "url": f"{self.file_host}/files/{name}?signature=s3cret",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()} if self.hashes else {},
                "size": len(data),
                "yanked": name.split("-")[1].removesuffix(".tar.gz") in self.yanked,
            }
            for name, data in self.files.items()
        ]
        if not self.html:
            page = {"meta": {"api-version": "1.1"}, "name": "toy", "files": files}
            return 200, {"Content-Type": "application/vnd.pypi.simple.v1+json"}, json.dumps(page)
        links = (
            '<a href="{url}{0}">{filename}</a>'.format(
                "".join(f"#{name}={value}" for name, value in file["hashes"].items()), **file
            )
            for file in files
        )
        return 200, {"Content-Type": "text/html"}, "\n".join(links)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        due = (left for part, left in server.faults.items() if part in self.path and left)
        fault = next(due, [None]).pop(0)
        if fault == "stall":
            server.stopped.wait()
            return
        status, headers, body = fault if isinstance(fault, tuple) else self._reply()
        body = body.encode() if isinstance(body, str) else body
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                if fault != "cut unannounced" or name != "Content-Length":
                    self.send_header(name, value)
            self.end_headers()
            if fault in ("cut", "cut unannounced", "stall midway"):
                body = body[: len(body) // 2]
            server.sent += len(body)
            self.wfile.write(body[::-1] if fault == "corrupt" else body)
        if fault == "stall midway":
            server.stopped.wait()

    do_POST = do_GET

    def _reply(self):
        server = self.server
        path, _, query = self.path.partition("?")
        basic = f"Basic {base64.b64encode((server.login or '').encode()).decode()}"
        if server.login and self.headers["Authorization"] != basic:
            return 401, {"WWW-Authenticate": 'Basic realm="toy"'}, ""
        if path in server.replies:
            return server.replies[path]
        if server.git_root:
            return self._git(path, query)
        if path == "/simple/toy/":
            return server.page()
        if (data := server.files.get(path.removeprefix("/files/"))) is None:
            return 404, {}, ""
        if not (server.ranges and (span := re.findall(r"\d+", self.headers["Range"] or ""))):
            return 200, {}, data
        first, last = int(span[0]), min(int(span[1]), len(data) - 1)
        return 206, {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]

    def _git(self, path, query):
        request = {
            "GIT_PROJECT_ROOT": str(self.server.git_root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        given = self.rfile.read(int(self.headers["Content-Length"] or 0))
        answer = subprocess.run(
            ["git", "http-backend"], input=given, env=os.environ | request, capture_output=True
        )
        head, _, body = answer.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body
