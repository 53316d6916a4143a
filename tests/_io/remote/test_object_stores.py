"""S3 on MinIO, and Azure Blob Storage on Azurite. test_contract.py runs on both too."""

import datetime
import gc
import json
import os
from unittest import mock

import adlfs
import fsspec.asyn
import numpy as np
import pytest
import s3fs
from azure.storage.blob import generate_container_sas
from upath import UPath

import tfproto
from tests import test_docs
from tests._io import real_servers
from tests._io.remote.test_stores import ids, write_large_things
from tests.formats.handmade import record
from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.formats import checkpoints, examples, records, snapshots

pytestmark = pytest.mark.servers


@pytest.fixture(params=["bucket", "container"])
def root(request):
    return request.getfixturevalue(request.param)


def allowing(root, permissions):
    """Return the same place for a client that may only do some of "get", "put", "list" and "delete"."""
    name = root.path.strip("/")
    if root.protocol == "s3":
        actions = {
            "get": ["s3:GetObject"],
            "put": ["s3:PutObject", "s3:AbortMultipartUpload"],
            "list": ["s3:ListBucket"],
            "delete": ["s3:DeleteObject"],
        }
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": [action for each in permissions for action in actions[each]],
            "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        root.fs.call_s3("put_bucket_policy", Bucket=name, Policy=policy)
        return UPath(str(root), anon=True, endpoint_url=root.storage_options["endpoint_url"])
    letters = {"get": "r", "put": "cw", "delete": "d", "list": "l"}
    token = generate_container_sas(
        real_servers.AZURE_ACCOUNT,
        name,
        real_servers.AZURE_KEY,
        permission="".join(letters[each] for each in letters if each in permissions),
        expiry=datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1),
    )
    endpoint = root.fs.service_client.url.rstrip("/")
    return UPath(str(root), **real_servers.azure_options(endpoint, f"SharedAccessSignature={token}"))


def stored(root):
    root.fs.invalidate_cache()
    return sorted(key.partition("/")[2] for key in root.fs.find(root.path))


SAVES_OF_SEVERAL_FILES = {
    "shards": lambda path: examples.write(path, {"id": [1, 2]}, shards=2),
    "checkpoint": lambda path: checkpoints.save(path, {"w": 1}),
    "snapshot": lambda path: snapshots.save(path, [1]),
}


def test_four_permissions_are_enough_for_every_save(root):
    limited = allowing(root, ["get", "put", "list", "delete"])
    for name, save in SAVES_OF_SEVERAL_FILES.items():
        save(limited / name / "a")
        save(limited / name / "a")
    assert ids(limited / "shards") == [1, 2]
    assert checkpoints.open(limited / "checkpoint")["w"] == 1
    assert list(snapshots.open(limited / "snapshot/a")) == [1]
    assert not [name for name in stored(root) if ".tfproto" in name]


def test_without_delete_several_files_are_refused_before_any_is_written(root):
    limited = allowing(root, ["get", "put", "list"])
    for save in SAVES_OF_SEVERAL_FILES.values():
        with pytest.raises(PermissionError, match=r"403.*list and delete.*local folder.*/run/a"):
            save(limited / "run/a")
    with pytest.raises(PermissionError, match="list and delete"):
        _files.Draft(Location(limited / "image.png"))  # As exporting a log's images does.
    assert stored(root) == []
    checkpoints.save(root / "m", {"w": 1})
    with pytest.raises(PermissionError, match="list and delete"):
        checkpoints.save(limited / "m", {"w": 2}, version=1)
    assert stored(root) == ["m.data-00000-of-00001", "m.index"]


def test_one_file_needs_only_put_and_then_only_get(root):
    for _ in range(2):
        records.write(allowing(root, ["put"]) / "a", [b"x"])
        checkpoints.save(allowing(root, ["get", "put", "list"]) / "m", {"w": 1}, version=1)
    assert stored(root) == ["a", "m"]
    assert list(records.read(allowing(root, ["get"]) / "a")) == [b"x"]


def test_a_403_is_a_permission_error(root):
    records.write(root / "d/a", [b"x"])
    for allowed, job in (
        ("put", lambda path: list(records.read(path / "d/a"))),
        ("list", lambda path: list(records.read(path / "d/*"))),
        ("get", lambda path: list(records.read(path / "d/*"))),
        ("get", lambda path: records.write(path / "d/b", [b"x"])),
        ("get", lambda path: records.write(path / "d/b", [bytes(60 << 20)])),
    ):
        with pytest.raises(PermissionError, match=r"403.*/d") as caught:
            job(allowing(root, [allowed]))
        assert "sig=" not in str(caught.value)


def test_the_recipe_for_s3(s3_options, tmp_path, monkeypatch, capsys):
    key, secret, endpoint = s3_options["key"], s3_options["secret"], s3_options["endpoint_url"]
    fsspec.filesystem("s3", **s3_options).call_s3("create_bucket", Bucket="my-bucket")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    variables = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_ENDPOINT_URL": endpoint}
    variables |= {"ARCHIVE_KEY": key, "ARCHIVE_SECRET": secret, "ARCHIVE_ENDPOINT": endpoint}
    blocks = test_docs.BLOCK.findall(test_docs.S3_RECIPE.read_text())
    assert len(blocks) == 3
    with mock.patch.dict(os.environ, variables):
        test_docs.test_a_pages_examples(test_docs.S3_RECIPE, blocks, tmp_path, monkeypatch, capsys)


def test_names_are_listed_by_prefix(root):
    for name in ("d/train-0", "d/train-1/inner", "d/train", "d/other", "d-train-0", "train-top"):
        records.write(root / name, [])
    assert Location(root / "d").names(("train-", "oth")) == ["other", "train-0", "train-1"]
    assert Location(root).names(("train-",)) == ["train-top"]
    assert Location(root / "gone").names(("train-",)) == Location(root / "d/train").names(("t",)) == []


def test_two_versions_of_one_size_are_not_mixed(root):
    records.write(root / "d/a", [b"a" * 1_000_000] * 6)
    in_order, listed = records.read(root / "d/a"), records.read(root / "d/*")
    next(in_order)
    records.write(root / "d/a", [b"b" * 1_000_000] * 6)
    for reader in (in_order, listed):
        with pytest.raises(OSError, match="replaced"):
            assert all(each[:1] == b"a" for each in reader)


def test_azure_is_not_asked_for_a_copy_which_might_stay_pending(container):
    with mock.patch.object(adlfs.AzureBlobFileSystem, "cp_file") as copy:
        for value in (1, 2):
            checkpoints.save(container / "m", {"w": value})
    assert (checkpoints.open(container / "m")["w"], copy.called) == (2, False)


def test_a_versioned_bucket_keeps_no_hidden_copy(bucket):
    name = bucket.path.strip("/")
    bucket.fs.call_s3("put_bucket_versioning", Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for times in (1, 2):
        write_large_things(bucket)
        versions = bucket.fs.call_s3("list_object_versions", Bucket=name)["Versions"]
        assert sum(version["Size"] for version in versions) // 100_000 == 4 * times


@pytest.fixture
def small_parts(bucket):
    return UPath(str(bucket), **bucket.storage_options, default_block_size=5 << 20)


def refuse(monkeypatch, step):
    original = s3fs.S3FileSystem._call_s3

    async def call(self, method, *arguments, **options):
        if method == step:
            raise PermissionError("the quota is used up")
        return await original(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", call)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", fsspec.asyn.sync_wrapper(call))


def unfinished(bucket):
    return bucket.fs.call_s3("list_multipart_uploads", Bucket=bucket.path.strip("/")).get("Uploads", [])


@pytest.mark.parametrize("step", [None, "upload_part", "complete_multipart_upload"])
def test_a_failure_leaves_no_upload_open(small_parts, monkeypatch, step):
    if step:
        refuse(monkeypatch, step)
    tail = [] if step else [None]
    for write in (
        lambda: records.write(small_parts / "a", [bytes(6 << 20), *tail]),
        lambda: checkpoints.save(small_parts / "m", [("w", np.zeros(1 << 20)), *tail]),
    ):
        with pytest.raises(PermissionError if step else TypeError):
            write()
        gc.collect()
        assert unfinished(small_parts) == small_parts.fs.ls(small_parts.path, refresh=True) == []


def test_a_failed_copy_in_parts_leaves_no_upload_open(bucket, monkeypatch):
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 1000)
    refuse(monkeypatch, "upload_part_copy")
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
