"""Many small shards on a slow server.

The server is a process of its own on loopback, and waits 30 ms before each answer.
"""

import http.server
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from benchmarks.timing import drain, duration, race
from tfproto.formats import examples, files, records

HEADER = (
    "| Job | Requests | Our time | Bare GETs on 16 threads | Times as long (range) |\n|---|--:|--:|--:|--:|"
)
SHARDS, ROWS, WAIT = 200, 10_000, 0.03


def serve(folder, port, requests):
    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            with requests.get_lock():
                requests.value += 1
            time.sleep(WAIT)
            path, status, headers = folder / self.path[1:], 200, {}
            if path.is_dir():
                data = "".join(f'<a href="{file.name}">' for file in path.iterdir()).encode()
                headers["Content-Type"] = "text/html"
            elif path.is_file():
                data, headers["ETag"] = path.read_bytes(), f'"{path.stat().st_mtime_ns}"'
            else:
                status, data = 404, b""
            if status == 200 and self.headers["Range"]:
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                headers["Content-Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
                status, data = 206, data[first : last + 1]
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(data)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(data)

        do_HEAD = do_GET

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


def run(folder: Path):
    rows = {"id": list(range(ROWS)), "text": ["x" * (number * 37 % 400) for number in range(ROWS)]}
    examples.write(folder / "data/train", rows, shards=SHARDS)
    context = multiprocessing.get_context("spawn")
    port, requests = context.Queue(), context.Value("i")
    server = context.Process(target=serve, args=(folder, port, requests), daemon=True)
    server.start()
    url = f"http://127.0.0.1:{port.get(timeout=60)}/data"
    urls = sorted(f"{url}/{path.name}" for path in (folder / "data").iterdir())

    def get(url):
        with urlopen(url) as answer:
            return answer.read()

    def bare():
        with ThreadPoolExecutor(16) as pool:
            drain(pool.map(get, urls))

    def verified(found):
        result = files.verify(found)
        return len(result.checked) * ROWS // SHARDS if result.ok else 0

    jobs = [
        ("Read all records", lambda: sum(1 for _ in records.read(urls))),
        ("Read all records, by folder", lambda: sum(1 for _ in records.read(url))),
        ("`records.open`", lambda: len(records.open(urls))),
        ("`verify`", lambda: sum(map(verified, files.identify_all(urls)))),
        ("`verify`, by folder", lambda: verified(url)),
    ]
    try:
        for name, job in jobs:
            requests.value = 0
            assert job() == ROWS, name
            count, (ours, theirs) = requests.value, race(job, bare, rounds=3)
            ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
            times = f"{duration(median(ours))} | {duration(median(theirs))}"
            spread = f"**{median(ratios):.3g}** ({min(ratios):.3g} to {max(ratios):.3g})"
            yield f"| {name} | {count} | {times} | {spread} |"
    finally:
        server.terminate()
