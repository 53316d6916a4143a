"""An S3 mock, an FTP server and a web server, on loopback. Each test gets an empty place on one."""

import http.server
import logging
import os
import threading
import urllib.parse
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def s3():
    """Yield the storage options of a mock."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "key": "dummy",
            "secret": "dummy",
            "client_kwargs": {"region_name": "us-east-1"},
        }
    finally:
        server.stop()


@contextmanager
def ftp(root):
    """Yield the URL of a folder."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

        def run_as_current_user(self, function, *arguments, **options):
            return function(*arguments, **options)

    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    Handler.authorizer.add_user("user", "dummy", str(root), perm="elradfmw")
    server, stop = FTPServer(("127.0.0.1", 0), Handler), threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(timeout=0.05, blocking=False, handle_exit=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield f"ftp://user:dummy@127.0.0.1:{server.address[1]}"
    finally:
        stop.set()
        thread.join()


class Web(http.server.ThreadingHTTPServer):
    """Serves a folder by ranges. `refuse(handler)` may return a status to answer with, or "drop"."""

    request_queue_size = 64

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = Path(root), f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.listings, self.refuse = [], 0, False, lambda handler: None
        self.refusal_headers = {}
        self.ranges = self.sizes = True
        self.most = None  # The offset past which ranges come back empty.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *request):
        """A client may leave without reading its answer."""

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        web = self.server
        web.requests.append(self.path)
        refusal = web.refuse(self)
        self.close_connection = refusal == "drop"
        path = web.root / urllib.parse.unquote(self.path[1:].partition("?")[0])
        status, data, headers = 404, b"", {"Content-Type": "application/octet-stream"}
        if isinstance(refusal, int):
            status, headers = refusal, headers | web.refusal_headers
        elif path.is_file():
            status, data, headers["ETag"] = 200, path.read_bytes(), str(path.stat().st_mtime_ns)
            if self.headers["Range"] and web.ranges:
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                status, data = 206, data[: web.most][first : last + 1]
        elif path.is_dir() and web.listings:
            names = [name + "/" if (path / name).is_dir() else name for name in os.listdir(path)]
            links = (f'<a href="{link}">' for link in ["../", "?sort=name", *map(urllib.parse.quote, names)])
            status, data, headers["Content-Type"] = 200, "".join(links).encode(), "text/html"
        self.send_response(status)
        self.close_connection |= not web.sizes
        for name, value in (headers | ({"Content-Length": len(data)} if web.sizes else {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            web.sent += len(data)
            self.wfile.write(data[: len(data) // 2] if refusal == "drop" else data)

    do_HEAD = do_GET
