"""A Hugging Face Hub on loopback, with one repository. Its large files are served from a second port, as from a CDN."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

REPOSITORY = "owner/tiny"
COMMIT = "c0ffee" + "0" * 34


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers=None, length=0):
        self.send_response(status)
        for name, value in {"Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.server is hub.store, self.command, self.path, self.headers))
        name = unquote(self.path.rpartition("/")[2])
        if faults := hub.faults.get((self.command, name)):
            status, headers, body = faults.pop(0)
            self.reply(status, headers, len(body))
            return self.wfile.write(body)
        if self.server is hub.store:
            return self.send_large(hub, hub.files[unquote(self.path[1:])])
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if repository == "old-name":
            return self.reply(307, {"Location": f"/{REPOSITORY}/resolve/{rest}", "ETag": 'W/"of-the-redirect"'})
        if repository != REPOSITORY:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if revision not in ("main", "refs/pr/1", COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        self.send_file(hub, name)

    do_HEAD = do_GET

    def send_file(self, hub, name):
        data = hub.files[name]
        headers = {"X-Repo-Commit": COMMIT}
        etag = f'"{hashlib.sha256(data).hexdigest()}"'
        if name.endswith((".safetensors", ".gguf")):
            headers |= {"X-Linked-Etag": etag, "X-Linked-Size": len(data), "ETag": '"of-the-pointer"'}
            location = f"http://127.0.0.1:{hub.store.server_port}/{name}"
            return self.reply(302, {**headers, "Location": location, **hub.large_file_headers})
        etag = f'"{hashlib.sha1(b"blob %d%c" % (len(data), 0) + data).hexdigest()}"'
        self.reply(200, {**headers, "ETag": "W/" + etag, **hub.small_file_headers}, len(data))
        if self.command == "GET":
            self.wfile.write(data)

    def send_large(self, hub, data):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self.reply(206 if start else 200, headers, len(data) - start)
        if self.command == "HEAD":
            return
        end = len(data) if hub.stop_at is None else max(start, hub.stop_at)
        self.wfile.write(data[start:end])
        self.close_connection = True
        if hub.stall and hub.released.wait(60):
            self.wfile.write(data[end:])


class Server(ThreadingHTTPServer):
    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class MockHub:
    def __init__(self, files):
        self.files = files
        self.requests = []
        self.token = None  # if set, the repository is gated
        self.faults = {}  # by method and file: the (status, headers, body) that the next requests get
        self.ranges = True
        self.stop_at = None  # large files stop at this offset: by hanging up, or with `stall` until `released`
        self.stall = False
        self.released = threading.Event()
        self.small_file_headers, self.large_file_headers = {}, {}
        self.front, self.store = Server(self), Server(self)
        self.url = f"http://127.0.0.1:{self.front.server_port}"

    def downloads(self):
        """The Range header of each request for a large file's bytes."""
        return [headers["Range"] for store, method, _, headers in self.requests if store and method == "GET"]

    def close(self):
        self.released.set()
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()
