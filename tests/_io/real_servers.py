"""Start MinIO, Azurite and nginx on loopback, with dummy keys, and stop them again.

`tox -e servers` installs the first two and puts them on the PATH. nginx is the system's package.
"""

import base64
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

AZURE_ACCOUNT = "account"
AZURE_KEY = base64.b64encode(b"dummy").decode()
_STARTUP_SECONDS = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_ready(url):
    """Any answer will do, except that of a server which is still starting."""
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except urllib.error.HTTPError as answer:
        return answer.code < 500
    except OSError:
        return False
    return True


@contextmanager
def _running(program, arguments, folder, ready_url, **environment):
    # Debian keeps nginx in /usr/sbin, which only root has on the PATH.
    executable = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    assert executable, f"{program} is not installed; see CONTRIBUTING.md"
    log = folder / f"{program}.log"
    with open(log, "wb") as output:
        server = subprocess.Popen(
            [executable, *map(str, arguments)],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not _is_ready(ready_url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def minio(folder):
    """Yield the storage options of an S3 server."""
    address = f"127.0.0.1:{free_port()}"
    with _running(
        "minio",
        ["server", "--address", address, folder / "data"],
        folder,
        f"http://{address}/minio/health/cluster",
        MINIO_ROOT_USER="dummy",
        MINIO_ROOT_PASSWORD="dummy-secret",
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
    ):
        yield {
            "endpoint_url": f"http://{address}",
            "key": "dummy",
            "secret": "dummy-secret",
            "client_kwargs": {"region_name": "us-east-1"},
        }


@contextmanager
def azurite(folder):
    """Yield the endpoint of an account on an Azure Blob Storage server."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"
    arguments = ["--blobHost", "127.0.0.1", "--blobPort", port, "--location", folder]
    arguments += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    accounts = f"{AZURE_ACCOUNT}:{AZURE_KEY}"
    with _running("azurite-blob", arguments, folder, endpoint, AZURITE_ACCOUNTS=accounts):
        yield endpoint


def azure_options(endpoint, credential=f"AccountKey={AZURE_KEY}"):
    parts = ["DefaultEndpointsProtocol=http", f"AccountName={AZURE_ACCOUNT}", f"BlobEndpoint={endpoint}"]
    return {"connection_string": ";".join([*parts, credential])}


# One process, which keeps the user that started it and so can read the test's own folders.
_NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    default_type application/octet-stream;
    server {{
        listen 127.0.0.1:{port};
        location /listed/ {{ alias "{root}/"; autoindex on; }}
        location /unlisted/ {{ alias "{root}/"; }}
        location /compressed/ {{ alias "{root}/"; autoindex on; gzip on; gzip_types *; gzip_min_length 1; }}
        location /without-ranges/ {{ alias "{root}/"; autoindex on; max_ranges 0; }}
    }}
}}
"""


@contextmanager
def nginx(folder, root, port):
    """Yield the URL of a web server. It serves `root` under each of the locations in its config."""
    config = folder / "nginx.conf"
    config.write_text(_NGINX_CONFIG.format(root=root, port=port))
    url = f"http://127.0.0.1:{port}"
    with _running("nginx", ["-p", folder, "-e", "stderr", "-c", config], folder, url):
        yield url
