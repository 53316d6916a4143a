import uuid

import fsspec
import pytest
from upath import UPath

from tests._io import real_servers, servers


@pytest.fixture(autouse=True)
def no_waiting_between_tries(monkeypatch):
    monkeypatch.setattr("tfproto._io.remote._requests._WAITS", (0, 0, 0, 0))


@pytest.fixture
def bucket(s3_options):
    """An empty bucket on MinIO, as a UPath: the endpoint and the keys are nowhere but in its options."""
    path = UPath(f"s3://{uuid.uuid4().hex}/", **s3_options)
    fsspec.filesystem("s3", **s3_options).call_s3("create_bucket", Bucket=path.path.strip("/"))
    return path


@pytest.fixture
def container(azure_endpoint):
    """An empty container on Azurite, as a UPath."""
    name, options = uuid.uuid4().hex, real_servers.azure_options(azure_endpoint)
    fsspec.filesystem("abfs", **options).mkdir(name)
    return UPath(f"abfs://{name}/", **options)


@pytest.fixture(scope="session")
def ftp_server(tmp_path_factory):
    root = tmp_path_factory.mktemp("ftp")
    with servers.ftp(root) as url:
        yield root, url


@pytest.fixture
def web(tmp_path):
    with servers.Web(tmp_path) as server:
        yield server


class Place:
    """An empty folder. `at` names its files for tfproto; the other methods are another program's hands."""

    def __init__(self, base, system, inner):
        self.base, self.system, self.inner = base, system, str(inner).rstrip("/")

    def at(self, name):
        return f"{self.base}/{name}" if isinstance(self.base, str) else self.base / name

    def put(self, name, data):
        self.system.pipe_file(f"{self.inner}/{name}", data)

    def get(self, name):
        return self.system.cat_file(f"{self.inner}/{name}")

    def files(self):
        self.system.invalidate_cache()
        return sorted(path.removeprefix(self.inner + "/") for path in self.system.find(self.inner))


S3 = pytest.param("s3", marks=pytest.mark.servers)
AZURE = pytest.param("azure", marks=pytest.mark.servers)


@pytest.fixture(params=["local", "file", "memory", "ftp", S3, AZURE])
def place(request, tmp_path, monkeypatch):
    disk, name = fsspec.filesystem("file", auto_mkdir=True), uuid.uuid4().hex
    if request.param == "memory":
        return Place(f"memory://{name}", fsspec.filesystem("memory"), f"/{name}")
    if request.param == "s3":  # Its keys are in a UPath.
        path = request.getfixturevalue("bucket") / "folder"
        system = fsspec.filesystem("s3", skip_instance_cache=True, **path.storage_options)
        return Place(path, system, path.path)
    if request.param == "azure":  # Its keys are in fsspec's configuration.
        path = request.getfixturevalue("container") / "folder"
        monkeypatch.setitem(fsspec.config.conf, "abfs", dict(path.storage_options))
        return Place(str(path), fsspec.filesystem("abfs", skip_instance_cache=True), path.path)
    if request.param == "ftp":
        root, url = request.getfixturevalue("ftp_server")
        (root / name).mkdir()
        return Place(f"{url}/{name}", disk, root / name)
    return Place(tmp_path if request.param == "local" else f"file://{tmp_path}", disk, tmp_path)
