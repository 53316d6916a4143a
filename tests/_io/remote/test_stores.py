"""What each store's own protocol makes hard, on mocks of them."""

import gc
import os
from unittest import mock

import fsspec
import moto.s3.models
import numpy as np
import pytest
from moto.s3.exceptions import AccessForbidden
from upath import UPath

import tfproto
from tests._io import stores
from tests.formats.handmade import record
from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.formats import checkpoints, examples, records, snapshots

# These keep the clients from asking any other service.
QUIET = {
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "NO_GCE_CHECK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
}


def serving(handler, package, scheme, base, options_for):
    """Yield a mock. Its `base` is a URL whose client has no other endpoint or key than the mock's."""
    with (
        stores.Store(handler) as server,
        mock.patch.dict(fsspec.config.conf, {scheme: options_for(server)}),
        mock.patch.dict(os.environ, QUIET, STORAGE_EMULATOR_HOST=server.url, HF_ENDPOINT=server.url),
    ):
        pytest.importorskip(package)
        assert fsspec.config.apply_config(fsspec.get_filesystem_class(scheme), {}) == options_for(server)
        server.base = base.format(port=server.server_port)
        yield server


@pytest.fixture
def hdfs():
    yield from serving(stores.WebHDFS, "requests", "webhdfs", "webhdfs://127.0.0.1:{port}", lambda server: {})


@pytest.fixture
def azure():
    keys = "DefaultEndpointsProtocol=http;AccountName=account;AccountKey=ZHVtbXk=;BlobEndpoint={}/account;"
    yield from serving(
        stores.Azure,
        "adlfs",
        "abfs",
        "abfs://box",
        lambda server: {"connection_string": keys.format(server.url)},
    )


@pytest.fixture
def gcs():
    options = {"token": "anon", "project": "dummy"}
    yield from serving(
        stores.GCS, "gcsfs", "gcs", "gs://box", lambda server: options | {"endpoint_url": server.url}
    )


@pytest.fixture
def hub():
    base = "hf://datasets/owner/data"
    yield from serving(
        stores.Hub, "huggingface_hub", "hf", base, lambda server: {"endpoint": server.url, "token": "x"}
    )


@pytest.fixture(params=["hdfs", "azure", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)


def ids(path):
    return sorted(examples.to_dict(each)["id"][0] for each in records.read(path))


def test_each_kind_of_thing_is_replaced_and_nothing_else_stays(store):
    for value, shards in ((1, 3), (2, 3), (3, 2)):
        records.write(f"{store.base}/d/a", [b"%d" % value])
        assert store.files["d/a"] == record(b"%d" % value)
        prefix = checkpoints.save(f"{store.base}/c/m", {"w": value})
        assert checkpoints.open(prefix)["w"] == value
        examples.write(f"{store.base}/s/train", {"id": [value] * 4}, shards=shards)
        assert ids(f"{store.base}/s") == ids(f"{store.base}/s/train-*") == [value] * 4
    shards = ["s/train-00000-of-00002", "s/train-00001-of-00002"]
    assert sorted(store.files) == ["c/m.data-00000-of-00001", "c/m.index", "d/a", *shards]
    for name in "ab":
        snapshots.save(f"{store.base}/n", [{name: 1}])
        assert list(snapshots.open(f"{store.base}/n")) == [{name: 1}]


def test_a_failed_write_leaves_the_old_file(store):
    records.write(f"{store.base}/a", [b"old"])
    with pytest.raises(TypeError):
        records.write(f"{store.base}/a", [bytes(6 << 20), None])
    gc.collect()
    assert (store.files, store.parts) == ({"a": record(b"old")}, {})


@pytest.mark.parametrize("name", ["hdfs", "azure", "gcs"])
def test_two_versions_of_one_size_are_not_mixed(request, name):
    store = request.getfixturevalue(name)
    store.folders.add("d")
    store.put("d/a", record(b"a" * 1_000_000) * 6)
    in_order, listed = records.read(f"{store.base}/d/a"), records.read(f"{store.base}/d/*")
    next(in_order)
    store.put("d/a", record(b"b" * 1_000_000) * 6)
    for reader in (in_order, listed):
        with pytest.raises(OSError, match="replaced"):
            assert all(each[:1] == b"a" for each in reader)


def test_a_rename_that_hdfs_answers_with_false_is_an_error(hdfs):
    hdfs.overwrites = False
    records.write(f"{hdfs.base}/a", [b"old"])
    with pytest.raises(OSError, match=f"did not rename.*{hdfs.base}/a"):
        records.write(f"{hdfs.base}/a", [b"new"])
    assert hdfs.files == {"a": record(b"old")}


def test_a_data_nodes_failure_is_tried_again_and_never_taken_for_data(hdfs):
    hdfs.put("a", record(b"x"))
    refusals = [503, 503]
    hdfs.refuse = lambda handler: "node" in handler.query and refusals and refusals.pop()
    assert (list(records.read(f"{hdfs.base}/a")), refusals) == ([b"x"], [])


def test_the_hub_is_listed_once_for_all_shards(hub):
    for number in range(8):
        hub.put(f"d/train-{number:05d}-of-00008", record(b"%d" % number))
    assert list(records.read(f"{hub.base}/d/train-*")) == [b"%d" % number for number in range(8)]
    assert sum("/tree/" in name for _, name in hub.requests) == 1


def write_large_things(base):
    records.write(base / "a", [bytes(100_000)])
    checkpoints.save(base / "m", {"w": bytes(100_000)})
    examples.write(base / "train", {"x": [bytes(100_000)] * 2}, shards=2)


def test_a_versioned_bucket_on_gcs_keeps_no_hidden_copy(gcs):
    write_large_things(Location(gcs.base))
    assert sum(map(len, gcs.hidden)) < 1000


def test_nor_does_one_on_s3(bucket):
    name = bucket.path.strip("/")
    bucket.fs.call_s3("put_bucket_versioning", Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for times in (1, 2):
        write_large_things(bucket)
        versions = bucket.fs.call_s3("list_object_versions", Bucket=name)["Versions"]
        assert sum(version["Size"] for version in versions) // 100_000 == 4 * times


@pytest.fixture
def small_parts(bucket):
    return UPath(str(bucket), **bucket.storage_options, default_block_size=5 << 20)


def unfinished(bucket):
    return bucket.fs.call_s3("list_multipart_uploads", Bucket=bucket.path.strip("/")).get("Uploads", [])


@pytest.mark.parametrize("step", [None, "upload_part", "complete_multipart_upload"])
def test_on_s3_a_failure_leaves_no_upload_open(small_parts, monkeypatch, step):
    if step:
        monkeypatch.setattr(moto.s3.models.S3Backend, step, mock.Mock(side_effect=AccessForbidden("quota")))
    tail = [] if step else [None]
    for write in (
        lambda: records.write(small_parts / "a", [bytes(6 << 20), *tail]),
        lambda: checkpoints.save(small_parts / "m", [("w", np.zeros(1 << 20)), *tail]),
    ):
        with pytest.raises(PermissionError if step else TypeError):
            write()
        gc.collect()
        assert unfinished(small_parts) == small_parts.fs.ls(small_parts.path, refresh=True) == []


def test_nor_does_a_failed_copy_in_parts(bucket, monkeypatch):
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 1000)
    monkeypatch.setattr(
        moto.s3.models.S3Backend, "upload_part_copy", mock.Mock(side_effect=AccessForbidden("quota"))
    )
    with pytest.raises(PermissionError):
        checkpoints.save(bucket / "m", {"w": np.zeros(1000)})
    assert unfinished(bucket) == []


@pytest.mark.filterwarnings("ignore:.*never closed", "ignore:.*fork.*:DeprecationWarning")
def test_only_success_completes_an_upload(small_parts):
    tfproto.save(tfproto.OpDef(), small_parts / "a")
    writer = records.Writer(small_parts / "a")
    writer.write(b"dropped")
    writer.itself = writer  # In a cycle, the collector chooses which finalizer runs first.
    del writer
    gc.collect()
    with pytest.raises(ZeroDivisionError), _files.writing(small_parts / "a") as file:
        file.write(b"half")
        file.close()  # As a library's wrapper does when it fails.
        raise ZeroDivisionError
    assert (small_parts / "a").read_bytes() == b""
    with records.Writer(small_parts / "a") as writer:
        writer.write(bytes(6 << 20))
        if not os.fork():
            writer.close()
            os._exit(0)
        os.wait()
    assert (small_parts / "a").read_bytes() == record(bytes(6 << 20))
