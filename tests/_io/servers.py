"""An FTP server, an SFTP server, and a web server that fails on demand. All run in the tests' process, on loopback."""

import http.server
import logging
import os
import socket
import threading
import urllib.parse
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def ftp(root, like_vsftpd=False):
    """Yield the URL of a folder. The user "uploader" may neither delete nor rename.

    vsftpd hides names that start with a dot, and lacks the MLSD command.
    """
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.filesystems import AbstractedFS
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Files(AbstractedFS):
        def listdir(self, path):
            return [name for name in os.listdir(path) if not (like_vsftpd and name.startswith("."))]

    class Handler(FTPHandler):
        abstracted_fs = Files
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0.001

        def run_as_current_user(self, function, *arguments, **options):
            return function(*arguments, **options)

    if like_vsftpd:
        Handler.proto_cmds = {name: about for name, about in FTPHandler.proto_cmds.items() if name != "MLSD"}
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    Handler.authorizer.add_user("user", "dummy", str(root), perm="elradfmw")
    Handler.authorizer.add_user("uploader", "dummy", str(root), perm="elramw")
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())  # By default, all servers share one loop.
    stop = threading.Event()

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


@contextmanager
def sftp(root):
    """Yield the URL of a folder that can be read, and the list of the server's connections."""
    import paramiko

    class Login(paramiko.ServerInterface):
        def check_auth_password(self, user, password):
            return paramiko.AUTH_SUCCESSFUL if password == "dummy" else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        def stat(self, path):
            if not os.path.exists(f"{root}{path}"):
                return paramiko.SFTP_NO_SUCH_FILE
            return paramiko.SFTPAttributes.from_stat(os.stat(f"{root}{path}"))

        def list_folder(self, path):
            """Like OpenSSH, describe a link and not its target."""
            entries = Path(f"{root}{path}").iterdir()
            return [paramiko.SFTPAttributes.from_stat(entry.lstat(), entry.name) for entry in entries]

        def open(self, path, flags, attributes):
            if not os.path.exists(f"{root}{path}"):
                return paramiko.SFTP_NO_SUCH_FILE
            handle = paramiko.SFTPHandle()
            handle.readfile = open(f"{root}{path}", "rb")  # noqa: SIM115
            handle.stat = lambda: self.stat(path)
            return handle

    def serve():
        with suppress(OSError):  # The listener was shut down.
            while True:
                connection = paramiko.Transport(listener.accept()[0])
                connections.append(connection)
                connection.add_server_key(key)
                connection.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                connection.start_server(server=Login())

    key, connections = paramiko.ECDSAKey.generate(), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"sftp://user:dummy@127.0.0.1:{listener.getsockname()[1]}", connections
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for connection in connections:
                connection.close()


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
