"""A server on a free port of this machine, for the length of a test."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.request


@contextlib.contextmanager
def serving(command_for, environment):
    """`command_for` takes the port. Gives a function that makes requests, whose `process` is the server's."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(path, body=None):
        return opener.open(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), timeout=120)

    request.process = process = subprocess.Popen(list(map(str, command_for(port))), env=environment)
    try:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), request("/health"):
                break
            time.sleep(0.1)
        yield request
    finally:
        process.kill()
        process.wait()
