"""WebHDFS, GCS and the Hugging Face Hub, on mocks of their protocols."""

import gc
import os
import pickle
from unittest import mock

import fsspec
import pytest

import tfproto
from tests._io import stores
from tests.formats.handmade import record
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


@pytest.fixture(params=["hdfs", "gcs"])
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


def test_one_file_takes_the_place_of_a_set_of_shards(store):
    examples.write(f"{store.base}/d/train", {"id": [1, 2]}, shards=2)
    examples.write(f"{store.base}/d/train", {"id": [3]})
    assert list(store.files) == ["d/train"]


def test_a_failed_write_leaves_the_old_file(store):
    records.write(f"{store.base}/a", [b"old"])
    with pytest.raises(TypeError):
        records.write(f"{store.base}/a", [bytes(6 << 20), None])
    gc.collect()
    assert (store.files, store.parts) == ({"a": record(b"old")}, {})


def test_two_versions_of_one_size_are_not_mixed(store):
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


@pytest.mark.parametrize("name", ["hdfs", "gcs", "hub"])
def test_a_403_is_a_permission_error(request, name):
    store = request.getfixturevalue(name)
    store.refuse = lambda handler: 403
    for job in (records.read, checkpoints.open, lambda url: records.write(url, [b"x"])):
        with pytest.raises(PermissionError, match=f"{store.base}/d"):
            job(f"{store.base}/d/a")


def test_on_gcs_keys_that_cannot_delete_are_refused_before_a_checkpoint_is_written(gcs):
    gcs.refuse = lambda handler: handler.command == "DELETE" and 403
    with pytest.raises(PermissionError, match="list and delete"):
        checkpoints.save(f"{gcs.base}/m", {"w": 1})
    assert gcs.files == {}


RECORDS = [bytes([number]) * 1_200_000 for number in range(12)]


def api_calls(hub):
    return sum(name.startswith("/api/") for _, name in hub.requests)


def test_calls_to_the_hubs_api_do_not_grow_with_ranges_or_files(hub):
    hub.put("big", b"".join(map(record, RECORDS)))
    for number in range(20):
        hub.put(f"small{number}", record(b"x"))
    source = records.open(f"{hub.base}/big")
    assert [source[number] for number in (9, 2, 11, 5, 0)] == [RECORDS[n] for n in (9, 2, 11, 5, 0)]
    assert list(records.read([f"{hub.base}/small{number}" for number in range(20)])) == [b"x"] * 20
    assert api_calls(hub) <= 5


def test_a_reader_of_the_hub_stays_at_its_commit(hub):
    hub.put("d/a", b"".join(map(record, RECORDS)))
    named, listed = records.read(f"{hub.base}/d/a"), records.read(f"{hub.base}/d/*")
    parts = pickle.dumps(records.split(f"{hub.base}/d/*"))
    hub.put("d/a", b"".join(map(record, reversed(RECORDS))))
    assert list(named) == list(listed) == list(records.read(pickle.loads(parts))) == RECORDS
    assert list(records.read(f"{hub.base}/d/a")) == RECORDS[::-1]


@pytest.mark.parametrize("refusal", [429, 503, "drop"])
def test_each_request_to_the_hub_is_tried_again(hub, refusal, monkeypatch):
    hub.put("d/a", record(b"x"))
    refused, waits = set(), []

    def once_each(handler):
        if (handler.command, handler.name) not in refused:
            refused.add((handler.command, handler.name))
            return refusal

    hub.refuse, hub.refusal_headers = once_each, {"RateLimit": '"api";r=0;t=280'}
    monkeypatch.setattr("time.sleep", waits.append)
    assert list(records.read(f"{hub.base}/d/*")) == [b"x"]
    assert (min(waits) >= 280) == (refusal == 429)


def test_several_files_are_refused_on_the_hub_before_any_commit(hub):
    for write in (
        lambda: examples.write(f"{hub.base}/train", {"id": [1, 2]}, shards=2),
        lambda: checkpoints.save(f"{hub.base}/m", {"w": 1}),
        lambda: snapshots.save(f"{hub.base}/rows", [1]),
    ):
        with pytest.raises(tfproto.UnsupportedError, match=r"local folder .* `hf upload`"):
            write()
    assert hub.files == {}


def test_one_file_is_one_commit_on_the_hub(hub):
    records.write(f"{hub.base}/a", [b"x"])
    assert hub.files == {"a": record(b"x")}
    assert sum("/commit/" in name for _, name in hub.requests) == 1
