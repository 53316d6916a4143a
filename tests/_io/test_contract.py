"""What holds on every back end."""

import multiprocessing
import pickle
import shutil
from unittest import mock

import fsspec
import numpy as np
import pytest
from s3fs import S3FileSystem
from upath import UPath

import tfproto
from tests.formats.handmade import record
from tfproto.formats import checkpoints, events, models, records, snapshots

OP = tfproto.OpDef(name="Add")


def test_messages_and_streams(place):
    for name in ("a [1].pbtxt", "a [1].pbtxt", "b.pb"):
        tfproto.save(OP, place.at(name))
    tfproto.write_delimited(place.at("c"), [OP])
    assert {name: place.get(name) for name in place.files()} == {
        "a [1].pbtxt": b'name: "Add"\n',
        "b.pb": b"\n\x03Add",
        "c": b"\x05\n\x03Add",
    }
    assert [tfproto.load(place.at("a [1].pbtxt"), tfproto.OpDef)] == [OP]
    assert list(tfproto.read_delimited(place.at("c"), tfproto.OpDef)) == [OP]
    with pytest.raises(FileNotFoundError, match="gone"):
        tfproto.load(place.at("gone"), tfproto.OpDef)


def test_a_failed_write_leaves_the_old_file_and_no_other(place):
    place.put("a", record(b"old"))
    with pytest.raises(TypeError):
        records.write(place.at("a"), [bytes(200_000), None])
    assert (place.files(), place.get("a")) == (["a"], record(b"old"))


def test_a_checkpoint_is_edited_in_place(place):
    checkpoints.save(place.at("run/m"), {"a": [1], "b": [2]}, max_shard_size=8)
    old = checkpoints.open(checkpoints.latest(place.at("run")))
    prefix = checkpoints.save(
        old.prefix, ((name, value + 1) for name, value in old.items()), max_shard_size=8
    )
    assert place.files() == ["run/m.data-00000-of-00002", "run/m.data-00001-of-00002", "run/m.index"]
    np.testing.assert_equal(checkpoints.open(prefix).load(), {"a": [2], "b": [3]})


def test_a_snapshot_is_replaced_by_one_with_another_spec(place):
    snapshots.save(place.at("s"), [{"old": 1}])
    snapshots.save(place.at("s"), [{"new": 2}])
    assert list(snapshots.open(place.at("s"))) == [{"new": 2}]
    assert sorted(name.rpartition("/")[2] for name in place.files()) == [
        *["00000000.snapshot"] * 2,
        "dataset_spec.pb",
        "snapshot.metadata",
    ]


def test_a_log_is_written_and_found(place):
    with events.Writer(place.at("logs/train")) as writer:
        writer.scalar("loss", 0.5, 1)
    assert events.scalars(place.at("logs"))["run"].tolist() == ["train"]


def test_another_writers_changes_are_seen(place):
    place.put("d/a0", record(b"1"))
    assert list(records.read(place.at("d/a*"))) == [b"1"]
    assert checkpoints.latest(place.at("d")) is None
    place.put("d/a0", record(b"1") + record(b"2"))
    place.put("d/a1", record(b"3"))
    assert list(records.read(place.at("d/a0"))) == [b"1", b"2"]
    assert list(records.read(place.at("d/a*"))) == [b"1", b"2", b"3"]


PATTERNS = {
    "p-[^0]": ["p-1", "p-2"],
    "p-[!0]": ["p-1", "p-2"],
    "p-[0-1]": ["p-0", "p-1"],
    "p-?": ["p-0", "p-1", "p-2"],
    "*/p-*": ["q/p-3", "y[1]/p-5"],
    "**/p-[2-4]": ["p-2", "q/p-3", "q/r/p-4"],
    "q/r/*": ["q/r/p-4"],
    "q/r/.*": ["q/r/.hidden"],
    "x[1]*": ["x[1]"],
    r"x\[1\]*": ["x[1]"],
    "*/r/p-4": ["q/r/p-4"],
    "y[1]/p-[56]": ["y[1]/p-5"],
}
NAMES = ["p-0", "p-1", "p-2", "q/p-3", "q/r/p-4", "q/r/.hidden", "q/r/.tfproto-00.tmp", "x[1]", "y[1]/p-5"]


def test_one_pattern_language(place):
    for name in NAMES:
        place.put(name, record(name.encode()))
    for pattern, names in PATTERNS.items():
        assert [name.decode() for name in records.read(place.at(pattern))] == names, pattern


@pytest.mark.live
def test_the_pattern_language_is_tensorflows(tmp_path, tf):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for pattern in ("p-[^0]", "p-[!0]", "p-[0-1]", "p-?", "*/p-*", r"x\[1\]*"):
        assert sorted(tf.io.gfile.glob(f"{tmp_path}/{pattern}")) == [
            str(tmp_path / n) for n in PATTERNS[pattern]
        ]


def test_patterns_skip_folder_markers(bucket):
    for key in ("d/", "d/sub/", "d/old_$folder$"):
        bucket.fs.call_s3("put_object", Bucket=bucket.path.strip("/"), Key=key, Body=b"")
    records.write(bucket / "d/a", [b"1"])
    assert len(records.split(bucket / "d/*")) == len(records.split(bucket / "d")) == 1


def test_a_mistyped_bucket_is_not_created(bucket):
    wrong = type(bucket)("s3://mistyped/run", **bucket.storage_options)
    for write in (lambda: checkpoints.save(wrong / "m", {"a": 1}), lambda: snapshots.save(wrong, [1])):
        with pytest.raises(FileNotFoundError, match="No such bucket: 's3://mistyped/run"):
            write()
    assert "mistyped" not in bucket.fs.ls("", refresh=True)


def contents(source, new, old, model):
    return source[1], list(source), int(new["b"]), int(old["b"]), int(model.variables["b"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_open_things_survive_fork_and_pickling(place):
    records.write(place.at("r"), [b"x", b"y"])
    prefix = checkpoints.save(place.at("m/variables/variables"), {"a": 1, "b": 2})
    tfproto.save(tfproto.SavedModel(meta_graphs=[{"graph_def": {}}]), place.at("m/saved_model.pb"))
    old = checkpoints.save(place.at("v1"), {"b": 2}, version=1)
    opened = (
        records.open(place.at("r")),
        checkpoints.open(prefix),
        checkpoints.open(old),
        models.open(place.at("m")),
    )
    expected = (b"y", [b"x", b"y"], 2, 2, 2)
    assert contents(*opened) == contents(*pickle.loads(pickle.dumps(opened))) == expected
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(contents(*opened)), daemon=True)
    child.start()
    assert results.get(timeout=60) == contents(*opened) == expected
    child.join()


def test_an_indexed_source_never_gives_a_replaced_files_records(place):
    place.put("a", record(b"same") + record(b"old"))
    source = records.open(place.at("a"))
    place.put("a", record(b"same") + record(b"new") + record(b"more"))
    for copy in (source, pickle.loads(pickle.dumps(source))):
        seen = []
        with pytest.raises(tfproto.ChecksumError, match=r"changed since the file was indexed.*index 1"):
            seen.extend(copy)
        assert seen == [copy[0]] == [b"same"]
        with pytest.raises(tfproto.ChecksumError, match="changed"):
            copy[1]


@pytest.mark.parametrize(("version", "error"), [(1, OSError), (2, tfproto.ChecksumError)])
def test_an_open_checkpoint_never_gives_a_later_saves_values(place, version, error):
    prefix = checkpoints.save(place.at("m"), {"a": np.zeros(150_000)}, version=version)
    stored = pickle.dumps(checkpoints.open(prefix))
    checkpoints.save(prefix, {"a": np.ones(150_000), "b": 1}, version=version)
    with pytest.raises(error, match="after it was opened"):
        pickle.loads(stored)["a"]


def test_a_name_is_not_cut_or_unquoted(place):
    place.put("a", b"another file")
    if str(place.base).startswith("abfs:"):
        for name in ("a?", "a?b %41#c"):
            with pytest.raises(OSError, match="choose one without"):
                records.write(place.at(name), [])
        assert (place.files(), place.get("a")) == (["a"], b"another file")
        return
    prefix = checkpoints.save(place.at("a?b %41#c"), {"x": 1})
    assert place.files() == ["a", "a?b %41#c.data-00000-of-00001", "a?b %41#c.index"]
    assert (place.get("a"), checkpoints.open(prefix)["x"]) == (b"another file", 1)


def test_a_checkpoint_opens_inside_an_archive(tmp_path):
    checkpoints.save(tmp_path / "in/run/m", {"x": 1})
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    for outer in (archive, f"file://{archive}"):
        assert checkpoints.open(f"zip://run::{outer}")["x"] == 1


def test_a_snapshot_whose_run_is_gone_is_not_taken_for_an_empty_one(tmp_path):
    folder = f"memory://{tmp_path}"
    snapshots.save(folder, [], spec=snapshots.Spec("int64", ()))
    system = fsspec.filesystem("memory")
    system.rm(f"{folder}/{snapshots.open(folder).metadata.run_id}", recursive=True)
    assert list(snapshots.open(folder)) == []
    system.rm(f"{folder}/dataset_spec.pb")  # Now it is as `Dataset.snapshot` writes it, with no count.
    with pytest.raises(tfproto.TruncatedError, match="run folder"):
        snapshots.open(folder)


def test_on_s3_few_requests_are_made_however_a_checkpoint_is_named(bucket):
    tensors = {f"t{number}": np.full(1000, number, "f4") for number in range(700)}
    checkpoints.save(bucket / "model/variables/variables", tensors)
    (bucket / "model/variables/checkpoint").write_text('model_checkpoint_path: "variables"')
    checkpoints.save(bucket / "v1", tensors, version=1)
    with mock.patch.object(
        S3FileSystem, "_call_s3", autospec=True, side_effect=S3FileSystem._call_s3
    ) as requests:
        for name in ("model/variables/variables", "model/variables", "model", "v1"):
            requests.reset_mock()
            assert len(checkpoints.open(bucket / name).load()) == 700
            assert 0 < requests.call_count <= 15, name


@pytest.mark.parametrize("status", [400, 401, 403])
def test_on_s3_a_refusal_names_its_status(web, s3_options, status):
    web.refuse = lambda handler: status
    with pytest.raises(OSError, match=f"answered {status} .*s3://bucket/m") as caught:
        checkpoints.open(UPath("s3://bucket/m", **s3_options | {"endpoint_url": web.url}))
    assert type(caught.value) is (OSError if status == 400 else PermissionError)


def test_a_pattern_that_ends_in_a_slash_matches_only_folders(tmp_path):
    for folder in ("", "a", "b"):
        with events.Writer(tmp_path / folder) as writer:
            writer.scalar("loss", 0.5, 1)
    assert events.scalars(f"{tmp_path}/*/")["run"].tolist() == ["a", "b"]
