"""Mocks of WebHDFS, Google Cloud Storage and the Hugging Face Hub, on loopback.

Each has as much of its store's REST protocol as tfproto's requests reach, and keeps its files in `server.files`.
"""

import base64
import email.parser
import hashlib
import http.server
import itertools
import json
import re
import sys
import threading
from urllib.parse import parse_qsl, unquote, urlsplit


class Store(http.server.ThreadingHTTPServer):
    """`refuse(handler)` may return a status to answer with, or "drop" to close the connection."""

    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.refuse = f"http://127.0.0.1:{self.server_port}", lambda handler: None
        self.files, self.versions, self.folders, self.requests = {}, {}, {""}, []
        self.parts, self.hidden, self.counter, self.overwrites = {}, [], itertools.count(1), True
        self.commits, self.refusal_headers = {}, {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, name, data):
        self.files[name], self.versions[name] = data, next(self.counter)

    def listing(self, prefix):
        """Return the files and the folders that are directly under a prefix."""
        below = sorted(name for name in self.files if name.startswith(prefix))
        folders = {
            prefix + name[len(prefix) :].split("/")[0] + "/" for name in below if "/" in name[len(prefix) :]
        }
        return [name for name in below if "/" not in name[len(prefix) :]], sorted(folders)

    def handle_error(self, *request):
        """A client may leave without reading its answer. Any other error is a fault of the mock."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*request)

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        self.name, self.query = unquote(url.path), dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((self.command, self.name))
        refusal = self.server.refuse(self)
        if refusal == "drop":
            self.close_connection = True
            return
        status, body, *more = (
            (refusal, b"refused", self.server.refusal_headers) if refusal else self.answer(self.server)
        )
        headers = {} if isinstance(body, bytes) else {"Content-Type": "application/json"}
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, **dict(*more), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def ranged(self, data, **headers):
        if not self.headers["Range"]:
            return 200, data, headers
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        first, last = int(first), min(int(last or len(data)), len(data) - 1)
        return 206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}


class WebHDFS(Handler):
    """Without `server.overwrites` it is as HttpFS, which takes no options for a rename."""

    def answer(self, hdfs):
        name, op = self.name.removeprefix("/webhdfs/v1").strip("/"), self.query["op"]

        def status(name):
            kind, size = "FILE" if name in hdfs.files else "DIRECTORY", len(hdfs.files.get(name, b""))
            time, last = hdfs.versions.get(name, 1), name.rpartition("/")[2]
            return {"type": kind, "length": size, "modificationTime": time, "pathSuffix": last}

        if op in ("CREATE", "APPEND", "OPEN") and "node" not in self.query:
            return 307, b"", {"Location": f"{hdfs.url}{self.path}&node=data"}
        if op in ("CREATE", "APPEND"):
            hdfs.put(name, (hdfs.files[name] if op == "APPEND" else b"") + self.body)
            return 201 if op == "CREATE" else 200, b""
        if op == "MKDIRS":
            hdfs.folders.update(itertools.accumulate(name.split("/"), "{}/{}".format))
            return 200, {"boolean": True}
        if op == "DELETE":
            hdfs.folders.discard(name)
            return 200, {"boolean": hdfs.files.pop(name, None) is not None}
        if op == "RENAME":
            target = self.query["destination"].strip("/")
            overwrites = hdfs.overwrites and self.query.get("renameoptions") == "OVERWRITE"
            if is_done := overwrites or target not in hdfs.files:
                hdfs.files[target], hdfs.versions[target] = hdfs.files.pop(name), hdfs.versions[name]
            return 200, b"" if overwrites else {"boolean": is_done}
        names = [*hdfs.files, *hdfs.folders]
        if name not in names:
            return 404, {"RemoteException": {"exception": "FileNotFoundException", "message": name}}
        if op == "GETFILESTATUS":
            return 200, {"FileStatus": status(name)}
        if op == "LISTSTATUS":
            inside = [status(each) for each in names if each and each.rpartition("/")[0] == name]
            return 200, {"FileStatuses": {"FileStatus": inside}}
        return 200, hdfs.files[name][int(self.query["offset"]) :][: int(self.query["length"])]


class GCS(Handler):
    """The bucket is versioned: what is removed without its generation goes to `server.hidden`."""

    def answer(self, gcs):
        def about(name):
            facts = {"size": str(len(gcs.files[name])), "generation": str(gcs.versions[name])}
            return {"kind": "storage#object", "bucket": "box", "name": name, **facts}

        def stored(name, data):
            if self.query.get("ifGenerationMatch") == "0" and name in gcs.files:
                return 412, {
                    "error": {"code": 412, "message": "At least one of the pre-conditions did not hold"}
                }
            gcs.put(name, data)
            return 200, about(name)

        if self.name.startswith("/session/"):
            name, data = gcs.parts.pop(self.name)
            if self.command == "DELETE":
                return 499, b""
            if not self.headers["Content-Range"].endswith("/*"):
                return stored(name, data + self.body)
            gcs.parts[self.name] = name, data + self.body
            return 308, b"", {"Range": f"bytes=0-{len(data + self.body) - 1}"}
        if self.query.get("uploadType") == "resumable":
            session = f"/session/{next(gcs.counter)}"
            gcs.parts[session] = json.loads(self.body)["name"], b""
            return 200, b"", {"Location": gcs.url + session}
        if self.query.get("uploadType") == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\n\n".encode()
            facts, data = email.parser.BytesParser().parsebytes(head + self.body).get_payload()
            return stored(json.loads(facts.get_payload())["name"], data.get_payload(decode=True))
        if self.name.rstrip("/").endswith("/b/box/o"):
            files, folders = gcs.listing(self.query.get("prefix", ""))
            return 200, {"kind": "storage#objects", "items": list(map(about, files)), "prefixes": folders}
        name, _, target = self.name.partition("/b/box/o/")[2].partition("/rewriteTo/b/box/o/")
        if name not in gcs.files:
            return 404, {"error": {"code": 404, "message": "No such object"}}
        if target:
            return 200, {"done": True, "resource": stored(target, gcs.files[name])[1]}
        if self.command == "DELETE":
            data = gcs.files.pop(name)
            gcs.hidden += [] if "generation" in self.query else [data]
            return 204, b""
        return self.ranged(gcs.files[name]) if self.query.get("alt") == "media" else (200, about(name))


class Hub(Handler):
    """One dataset, of which each earlier commit can still be read. A `put` is a commit."""

    def answer(self, hub):
        def about(name):
            if name not in files:
                return {"type": "directory", "path": name.strip("/"), "size": 0, "oid": "0" * 40}
            data = files[name]
            return {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}

        if "/preupload/" in self.name:
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return 200, {
                "files": [{"path": each["path"], **plain} for each in json.loads(self.body)["files"]]
            }
        if "/commit/" in self.name:
            for step in map(json.loads, self.body.splitlines()):
                if step["key"] == "file":
                    hub.put(step["value"]["path"], base64.b64decode(step["value"]["content"]))
            return 200, {"commitUrl": f"{hub.url}/datasets/owner/data/commit/1", "commitOid": "1" * 40}
        head = hashlib.sha1(repr(hub.versions).encode()).hexdigest()
        hub.commits[head] = dict(hub.files)
        request = re.search("/(resolve|paths-info|tree)/([^/]+)/?(.*)", self.name)
        if not request:
            return 200, {"id": "owner/data", "sha": head}
        action, revision, name = request.groups()
        commit = head if revision == "main" else revision
        files = hub.commits[commit]
        missing = 404, {}, {"X-Error-Code": "EntryNotFound"}
        if action == "resolve":
            return self.ranged(files[name], **{"X-Repo-Commit": commit}) if name in files else missing
        if action == "paths-info":
            asked = [value for key, value in parse_qsl(self.body.decode()) if key == "paths"]
            return 200, [about(name) for name in asked if name in files or any(hub.listing(name + "/"))]
        entries = list(map(about, itertools.chain(*hub.listing(name and name + "/"))))
        return (200, entries) if entries else missing
