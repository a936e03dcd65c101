"""S3 behind a proxy that misbehaves once, and a disk without hard links."""

import errno
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.locations import open_storage
from camoflow.infra.store.storage import append, keys


@pytest.fixture
def faults(s3_server, bucket, monkeypatch):
    """Add an HTTP method to this set, and the next such request for an object goes wrong after it has landed."""
    pending = set()

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            upstream = HTTPConnection(urlsplit(s3_server).netloc)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream.request(self.command, self.path, sent, dict(self.headers))
            answer = upstream.getresponse()
            body = answer.read()
            faulty = self.command in pending and "?" not in self.path
            if faulty:
                pending.remove(self.command)
            self.send_response(500 if faulty and self.command == "PUT" else answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if faulty else body)

        do_GET = do_HEAD = do_PUT = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield pending
        server.shutdown()
    assert not pending


def test_a_body_that_breaks_off_is_fetched_again(bucket, faults):
    storage = open_storage(bucket)
    storage.write("photo", b"x" * 100_000)
    faults.add("GET")
    assert storage.read("photo") == b"x" * 100_000


def test_a_write_that_landed_but_answered_500_is_appended_once(bucket, faults):
    storage = open_storage(bucket)
    faults.add("PUT")
    append(storage, "log", b"same")
    assert keys(storage, "log") == ["log/00000001.json"]
    assert not storage.create("log/00000001.json", b"same")


def test_publishing_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", refuse)
    storage = DiskStorage(tmp_path)
    assert [storage.create("a/b", data) for data in (b"first", b"second")] == [True, False]
    assert (keys(storage, "a"), storage.read("a/b")) == (["a/b"], b"first")
