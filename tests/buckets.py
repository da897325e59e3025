"""A real S3 server on this machine, behind a proxy that records requests and can break connections."""

import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from botocore.exceptions import BotoCoreError
from s3fs import S3FileSystem

WEED = shutil.which("weed")
needs_s3 = pytest.mark.skipif(not WEED, reason="SeaweedFS (weed) is not installed")
KEY, SECRET = "AKIDOFTHETESTS", "secret-of-the-tests"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def credentials(endpoint):
    """With these, a client asks no other host and reads none of the user's own."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextmanager
def seaweed(folder, meanwhile=lambda: None):
    """Yields its S3 port, once the bucket `lab` can be written. SeaweedFS first warms up for 15 s."""
    services = [
        f"{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = ["-ip=127.0.0.1", f"-dir={folder}", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    options += ["-master.volumeSizeLimitMB=1024", "-volume.max=100", "-master.electionTimeout=200ms"]
    options += ["-master.heartbeatInterval=50ms", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    options += [f"-{service}={port}" for service, port in ports.items()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([WEED, "server", *options], cwd=folder, stdout=log, stderr=log)
    try:
        meanwhile()
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError, BotoCoreError):
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                client = S3FileSystem(
                    key=KEY, secret=SECRET, endpoint_url=f"http://127.0.0.1:{ports['s3.port']}"
                )
                for name in "ab":  # the first makes the bucket, and slips through the warm-up
                    client.pipe(f"lab/{name}", b"ready")
                break
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.05)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()


class Proxy(socketserver.ThreadingTCPServer):
    """`breaks(request)` says whether to drop that request's connection, after the answer's first bytes."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.breaks = [], lambda request: False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def downloads(self, suffix):
        return sorted(r[4:] for r in self.requests if r.startswith("GET") and r.endswith(suffix))


class _Relay(socketserver.BaseRequestHandler):
    cut = False

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as server:
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answer, args=(server,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if line := re.match(rb"([A-Z]+ /\S*) HTTP/1", data):
                    self.server.requests.append(request := line[1].decode())
                    self.cut = self.server.breaks(request)
                    if self.cut and not request.startswith("GET"):
                        return
                server.sendall(data)

    def answer(self, server):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.request.sendall(data[: data.find(b"\r\n\r\n") + 40] if self.cut else data)
                if self.cut:
                    break
            self.request.shutdown(socket.SHUT_RDWR)
