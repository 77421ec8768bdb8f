"""Show histories and their pages over HTTP, on this machine only."""

import html
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from layerwatch.detectors.result import Result
from layerwatch.errors import InputError
from layerwatch.files.digests import fingerprint
from layerwatch.files.locations import Location
from layerwatch.lifecycle.history import History
from layerwatch.storage.journal import Journal

REPORTS = "reports"

_OWN_HOSTS = "127.0.0.1", "localhost"


class Site:
    """Each folder's pages under its name, and its dashboard at that name itself."""

    def __init__(self, folders: Mapping[str, Location]) -> None:
        self._folders, self._drawn = folders, dict[str, tuple[str, str]]()

    def page(self, path: str) -> str | None:
        """None if there is none. Only HTML is ever shown: no weights, states or settings."""
        name, _, rest = path.lstrip("/").partition("/")
        histories = [one for one in self._folders if one != REPORTS]
        if not name:
            links = [f'<p><a href="{quote(x)}/">{html.escape(x)}</a>' for x in histories]
            onward = f'<meta http-equiv="refresh" content="0; url={quote(histories[0])}/">'
            return (
                "<!doctype html><title>Layerwatch</title>"
                + onward * (len(links) == 1)
                + "".join(links)
            )
        if name not in self._folders or any(
            not x.isprintable() or x[:1] == "." or "\\" in x for x in rest.split("/")
        ):
            return None
        folder = self._folders[name]
        if rest in ("", "revision") and name in histories:
            revision = _revision(folder)
            if not rest and self._drawn.get(name, ("",))[0] != revision:
                self._drawn[name] = revision, History(folder.url).dashboard(served=True)
            return revision if rest else self._drawn[name][1]
        if not rest.endswith(".html"):
            return None
        if (folder / rest).exists():
            return (folder / rest).read().decode()
        stored = folder / f"{rest.removesuffix('.html')}.lw"
        return (
            Result.load(stored.url).to_html()
            if rest.startswith("results/") and stored.exists()
            else None
        )


def _revision(folder: Location) -> str:
    """It changes whenever the dashboard would."""
    journals = [Journal(folder / name).last() for name in ("checks", "promotions")]
    notes = [(folder / f"{x}.json").read_json() for x in ("scan", "truths", "failure", "silence")]
    return f"{fingerprint(json.dumps([journals, notes]).encode()):x}"


@contextmanager
def serving(folders: Mapping[str, Location], port: int) -> Iterator[str]:
    """Gives its address. Each history is told its own, which its alerts then link to."""
    site = Site(folders)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another host's name would be a web page that tries to read ours.
            own = urlsplit(f"//{self.headers.get('Host', '')}").hostname in _OWN_HOSTS
            if not own or (page := site.page(unquote(urlsplit(self.path).path))) is None:
                self.send_error(404 if own else 403)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(page.encode())

        def log_message(self, format: str, *values: Any) -> None:
            """Polling would fill the log."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}). Choose another."
        ) from error
    address = f"http://127.0.0.1:{server.server_port}"
    with server:
        for name in folders.keys() - {REPORTS}:
            (folders[name] / "served.json").write(
                json.dumps({"address": f"{address}/{quote(name)}"})
            )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
