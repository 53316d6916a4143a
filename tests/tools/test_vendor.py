"""Vendoring, in a checkout with a few small schemas."""

import json
import zipfile

import pytest
from google.protobuf.descriptor_pb2 import FeatureSet, FileDescriptorProto

from tfproto.codegen import BuildError, _protoc
from tools import wheels
from tools.lock import Lock
from tools.vendor import vendor


def schema(name, package, *fields, **more):
    """A file with one message, M, of int32 fields."""
    rows = [
        {"name": field, "number": number, "type": "TYPE_INT32", "label": "LABEL_OPTIONAL"}
        for number, field in enumerate(fields, 1)
    ]
    message = {"name": "M", "field": rows}
    return FileDescriptorProto(
        name=name, package=package, message_type=[message], **{"syntax": "proto3"} | more
    )


CORE = schema("tensorflow/core.proto", "tensorflow", "x", "y")
EDITION = {"syntax": "editions", "edition": "EDITION_2023"}
PREDICT = schema("tensorflow_serving/predict.proto", "tensorflow.serving", "x")


class Project:
    def __init__(self, root):
        self.root, self.protos = root, root / "protos"

    def wheel(self, name, *files, library=None, version="9.0"):
        path = self.root / f"{len(list(self.root.iterdir()))}.whl"
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("bundled/other.dist-info/METADATA", "Name: tensorflow\nVersion: 1\n")
            archive.writestr("x.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
            archive.writestr("shim_pb2.py", "from elsewhere import *")
            for index, file in enumerate(files):
                module = f"raise SystemExit\nD = pool.AddSerializedFile({file.SerializeToString()!r})"
                archive.writestr(f"m{index}_pb2.py", module)
            if library:
                archive.writestr("tensorflow/libtensorflow_cc.so.2", library)
        return path

    def vendor(self, *paths, project=None):
        return vendor(self.root, [(project, str(path)) for path in paths])

    def edit(self, old, new):
        path = self.protos / CORE.name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def contents(self):
        files = (path for path in self.protos.rglob("*") if path.is_file())
        return {path.relative_to(self.protos).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def first_state(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("first"))
    project.protos.mkdir()
    project.vendor(project.wheel("tensorflow_cpu", CORE), project.wheel("Tensorflow.Serving_API", PREDICT))
    return project.contents()


@pytest.fixture
def project(tmp_path, first_state):
    for name, data in first_state.items():
        (tmp_path / "protos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "protos" / name).write_bytes(data)
    return Project(tmp_path)


def test_edits_are_reported_against_the_accepted_state(project):
    project.edit("y = 2", "y = 3")
    (project.protos / PREDICT.name).unlink()
    assert project.vendor(project.protos) == [
        "renumbered field tensorflow.M.y: 2 -> 3 [BREAKS WIRE FORMAT]",
        "removed message tensorflow.serving.M [BREAKS PUBLIC NAME]",
    ]
    lock = Lock.read(project.protos)
    assert not lock.differences(project.protos) and "edited" in lock.files[CORE.name]
    assert project.vendor(project.wheel("tensorflow", CORE)) == [
        "renumbered field tensorflow.M.y: 3 -> 2 [BREAKS WIRE FORMAT]",
        f"discarded the edits to protos/{CORE.name}",
    ]


def test_a_wheel_replaces_the_files_of_its_own_project(project):
    wheel = project.wheel("tensorflow-serving-api", schema("new/a.proto", "new"), version="9.1")
    assert project.vendor(wheel) == [
        "added message new.M",
        "removed message tensorflow.serving.M [BREAKS PUBLIC NAME]",
    ]
    assert "tensorflow-serving-api 9.1" in (project.protos / "NOTICE").read_text()


def test_other_projects_wheels_add_and_take_nothing_away(project):
    own_copy = schema(CORE.name, "tensorflow", "older")
    others = [
        project.wheel("acme-serving", schema("acme/a.proto", "acme"), own_copy),
        project.wheel("tensorflow-addons", schema("addons/a.proto", "addons")),
    ]
    assert project.vendor(*others) == [
        "added message acme.M",
        "added message addons.M",
        f"kept protos/{CORE.name}, and left out the copy in acme-serving",
    ]
    assert "acme-serving 9.0, under its own" in (project.protos / "NOTICE").read_text()


def test_comments_outlast_a_release_that_lacks_their_field(project):
    project.edit("message M {", "// The message.\n//\n//   Indented, é.\nmessage M {")
    project.edit("y = 2;", "y = 2;  // On y.")
    project.vendor(project.wheel("tensorflow", schema(CORE.name, "tensorflow", "x")))
    project.vendor(project.wheel("tensorflow", schema("tensorflow/moved.proto", "tensorflow", "x", "y")))
    text = (project.protos / "tensorflow/moved.proto").read_text(encoding="utf-8")
    assert "// The message.\n//\n//   Indented, é.\nmessage M {" in text
    assert "  // On y.\n  int32 y = 2;" in text


def test_the_libraries_give_what_python_lacks(project):
    mixed = schema("xla/new.proto", "xla.new", "x", "y", **EDITION)
    mixed.message_type[0].field[0].default_value = "1"
    mixed.message_type[0].field[1].options.features.field_presence = FeatureSet.IMPLICIT
    embedded = [
        CORE,
        schema("xla/only.proto", "xla", dependency=[CORE.name]),
        schema("xla/edition.proto", "xla.edition", "x", **EDITION),
        mixed,
        schema("xla/near.proto", "xla.near", dependency=["xla/new.proto"]),
        schema("xla/far.proto", "xla.far", dependency=["xla/near.proto"]),
        schema("tensorflow/testdata/a.proto", "tests"),
        schema("envoy/a.proto", "envoy"),
        FileDescriptorProto(name="xla/just_a_name.proto"),
    ]
    library = b"".join(b"\xffcode" + file.SerializeToString() + b"\0" for file in embedded)
    cut_short = schema("xla/cut.proto", "xla.cut").SerializeToString()[:-3]
    report = project.vendor(project.wheel("tensorflow", CORE, library=library + cut_short))
    assert report[:2] == ["added message xla.M", "added message xla.edition.M"]
    assert "optional int32 x = 1;" in (project.protos / "xla/edition.proto").read_text()
    reasons = {
        "tensorflow/testdata/a.proto": "tests",
        "envoy/a.proto": "another project",
        "xla/new.proto": "xla.new.M.y has field_presence = IMPLICIT",
        "xla/near.proto": "imports xla/new.proto",
        "xla/far.proto": "imports xla/near.proto",
    }
    for line, (name, why) in zip(report[2:], reasons.items(), strict=True):
        assert line.startswith(f"left out {name}: ") and why in line
    with pytest.raises(BuildError, match=r"xla\.new\.M\.x has a default"):
        project.vendor(project.wheel("tensorflow", mixed))
    entry = json.loads((project.protos / "lock.json").read_text())["files"]["xla/only.proto"]
    assert entry["found_in"] == "tensorflow/libtensorflow_cc.so.2"


def test_what_is_not_taken_from_tensorboard_is_named(project):
    files = [schema(f"tensorboard/plugins/{name}/a.proto", name) for name in ("hparams", "mesh")]
    assert project.vendor(project.wheel("tensorboard", *files)) == [
        "added message hparams.M",
        "left out tensorboard/plugins/mesh/a.proto: only tensorboard/plugins/hparams/ is taken",
    ]


def test_a_message_that_another_projects_file_needs_outlasts_an_older_release(project):
    (project.protos / "user.proto").write_text(
        f'import "{CORE.name}"; message U {{ optional tensorflow.M m = 1; }}'
    )
    project.vendor(project.protos)
    older = FileDescriptorProto(name=CORE.name, package="tensorflow", syntax="proto3")
    assert project.vendor(project.wheel("tensorflow", older)) == [
        "kept message tensorflow.M, which the release lacks, for user.proto"
    ]


def test_a_wheel_may_have_extensions_and_custom_options(project, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/acme.proto").write_text(
        r"""syntax = "proto2"; package acme; import "google/protobuf/descriptor.proto";
        message Rule { optional string get = 1; repeated int32 codes = 2; extensions 9 to max; }
        extend google.protobuf.MethodOptions { optional Rule http = 50000; }
        message Unit {
          extend google.protobuf.FieldOptions { repeated bytes tags = 50001; optional float scale = 50002; }
          optional int32 size = 1 [(scale) = 0.5, (tags) = "\0", (tags) = "b", deprecated = true];
        }
        service S { rpc Get(Unit) returns (Unit) { option (http).get = "/a\""; option (http).codes = 1; } }"""
    )
    (file,) = (f for f in _protoc.compile_folder(tmp_path / "source").files if f.name == "acme.proto")
    assert "added service acme.S" in project.vendor(project.wheel("acme", file))
    assert r'option (.acme.http) = { get: "/a\"" codes: 1 };' in (project.protos / "acme.proto").read_text()


def test_a_failed_update_names_the_file_and_changes_nothing(project, tmp_path):
    before = project.contents()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/mine.proto").write_text('syntax = "proto3";\nmessage {')
    (tmp_path / "junk.whl").write_text("junk")
    for source, key, text in [
        (tmp_path / "broken", None, r"failed:\nmine\.proto:2:"),
        (tmp_path / "junk.whl", None, "junk.whl is not a sound wheel"),
        (tmp_path / "absent.whl", None, "absent.whl is not a version"),
        ("2.22.0", None, "--tensorflow 2.22.0"),
        (project.wheel("acme", schema("../a.proto", "a")), None, "not a path within"),
        (project.wheel("acme", schema("a.proto", "a")), "serving", "is a wheel of acme"),
        (
            project.wheel("acme", schema("a.proto", "a", dependency=["b.proto"])),
            None,
            "a.proto imports b.proto",
        ),
    ]:
        with pytest.raises(BuildError, match=text):
            project.vendor(source, project=key)
    assert project.contents() == before
    assert not list(tmp_path.glob(".protos-*"))


def test_the_notice_credits_a_folders_files_and_their_comments_stay_in_them(project, tmp_path):
    project.edit("message M {", "// Our words.\nmessage M {")
    project.vendor(project.protos)
    source = tmp_path / "source" / CORE.name
    source.parent.mkdir(parents=True)
    source.write_text('syntax = "proto3"; package tensorflow;\n// Their words.\nmessage M { int32 x = 1; }')

    project.vendor(tmp_path / "source")
    notice = (project.protos / "NOTICE").read_text()
    assert f"came from:\n\n    {CORE.name}\n\nThe others are not the authors'" in notice
    assert "tensorflow-cpu" not in notice

    project.vendor(project.wheel("tensorflow", CORE))
    text = (project.protos / CORE.name).read_text()
    assert "Our words." in text and "Their words." not in text
    assert "copied" not in (project.protos / "NOTICE").read_text()


@pytest.mark.parametrize(
    ("key", "version", "distribution"),
    [
        ("tensorflow", "2.22.0", "tensorflow-cpu"),
        ("tensorflow", "2.22.0rc1", "tensorflow-cpu"),
        ("tensorflow", "2.22.0.dev20260905", "tf-nightly-cpu"),
        ("tensorboard", "2.21.0a20251023", "tb-nightly"),
    ],
)
def test_a_version_with_a_date_is_a_nightlys(project, monkeypatch, key, version, distribution):
    file = CORE if key == "tensorflow" else schema("tensorboard/plugins/hparams/a.proto", "hparams")
    monkeypatch.setattr(
        wheels, "download", lambda name, version, _: project.wheel(name, file, version=version)
    )
    project.vendor(version, project=key)
    assert f"    {distribution} {version}\n" in (project.protos / "NOTICE").read_text()
