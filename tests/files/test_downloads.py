import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from layerwatch import InputError
from layerwatch.files.downloads import download


@pytest.fixture
def flaky_url(monkeypatch):
    """The first answer breaks off, and the second is whole."""
    answers = iter([b"0123", b"0123456789"])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "10")
            self.end_headers()
            self.wfile.write(next(answers))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/lines.txt"
        server.shutdown()


def test_an_interrupted_download_leaves_nothing_and_a_whole_one_is_kept(flaky_url, tmp_path):
    with pytest.raises(InputError, match=r"Cannot download .*lines\.txt"):
        download(flaky_url, tmp_path)
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        assert download(flaky_url, tmp_path).read_bytes() == b"0123456789"
