import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """An empty data folder and an empty cache."""
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))  # between retries
    return SimpleNamespace(data=tmp_path / "data", cache=tmp_path / "cache")


@pytest.fixture
def publisher(monkeypatch):
    """A loopback server of `files`, by path. Those in `broken` lose their connection half way.

    `mishaps` are the answers to the next requests: an HTTP status, "cut", or another body.
    """
    site = SimpleNamespace(files={}, broken=set(), mishaps=[], asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            mishap = site.mishaps.pop(0) if site.mishaps else None
            if isinstance(mishap, int) or self.path not in site.files:
                self.send_error(mishap or 404)
                return
            body = mishap if isinstance(mishap, bytes) else site.files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if mishap == "cut" or self.path in site.broken else body)

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()
