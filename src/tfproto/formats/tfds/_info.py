"""A prepared dataset's folder, and what its JSON and label files say."""

from __future__ import annotations

import json
import ntpath
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import fetched_once
from tfproto.errors import DecodeError, LimitError, UnsupportedError, UsageError, located
from tfproto.formats._finding import _other_kinds
from tfproto.formats._finding._layout import TFDS_INFO
from tfproto.formats.tfds import _features, _features_json
from tfproto.formats.tfds._features import STILL_WORKS, Feature, leaves
from tfproto.formats.tfds._features_json import Json, camel_cased

FEATURES_FILE = "features.json"
LABELS_SUFFIX = ".labels.txt"
CONFIG_FILE = ".config/metadata.json"
DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_MAX_UNNAMED_CLASSES = 1 << 20


class Shard(NamedTuple):
    file: Location
    length: int


class Info:
    """What a dataset says of itself. `info` makes one.

    Attributes:
        name: The dataset's name.
        version: Its version, such as "1.0.0".
        splits: The number of examples in each split.
    """

    def __init__(self, folder: AnyPath) -> None:
        path = version_in(Location(folder))
        self._folder = path.text
        with _reading(path / TFDS_INFO) as data:
            self._stored = camel_cased(json.loads(data))
            self.name = str(self._stored["name"])
            self.version = str(self._stored["version"])
            self.splits = {}
            for split, shards in self._shards.items():
                self.splits[split] = sum(shard.length for shard in shards)

    def __repr__(self) -> str:
        text = f"{self.name}:{self.version}, splits={self.splits}"
        if "features" in vars(self):  # A repr reads no file.
            text += f", features={self.features}"
        return f"Info({text})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shards"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_path" in state:  # Release 0.3.0 pickled Locations.
            state["_folder"] = state.pop("_path").text
            del state["_shards"], state["_format"]
        vars(self).update(state)

    @fetched_once
    def features(self) -> Any:
        """Nested dicts of `Feature`, laid out as an example is."""
        with located(self._path):
            return _features.select(self._parse_features(with_names=True), None)

    @fetched_once
    def labels(self) -> dict[str, list[str]]:
        """The names of the classes, by the path of their feature, such as "objects/label".

        Classes that have no names are called "0", "1" and so on.
        """
        labels = {}
        unnamed = 0
        for leaf in leaves(self.features):
            if leaf.num_classes is None:
                continue
            if names := leaf.names or self._read_names(leaf):
                labels[leaf.key] = list(names)
                continue
            unnamed += leaf.num_classes
            if unnamed > _MAX_UNNAMED_CLASSES:
                reason = (
                    f"{leaf.key!r} has {leaf.num_classes:,} classes, too many to list; use its num_classes"
                )
                raise LimitError(reason, path=self._path)
            labels[leaf.key] = list(map(str, range(leaf.num_classes)))
        return labels

    @property
    def _path(self) -> Location:
        return Location(self._folder)

    @property
    def _file_format(self) -> str:
        return str(self._stored.get("fileFormat") or "tfrecord")

    @fetched_once
    def _shards(self) -> dict[str, list[Shard]]:
        """The shards of each split."""
        shards, folder = {}, self._path
        for split in map(camel_cased, self._stored.get("splits", ())):
            lengths = [int(length) for length in split.get("shardLengths", ())]
            template = split.get("filepathTemplate") or DEFAULT_TEMPLATE
            names = shard_names(template, self.name, split["name"], self._file_format, len(lengths))
            if len(set(names)) < len(names):
                raise DecodeError(f"split {split['name']!r} has one name for two shards")
            if min(lengths, default=0) < 0 or sum(lengths) > sys.maxsize:
                raise DecodeError(f"split {split['name']!r} has a shard of an impossible length")
            files = [_within(folder, name) for name in names]
            shards[split["name"]] = list(map(Shard, files, lengths))
        return shards

    @fetched_once
    def _features_json(self) -> tuple[str, Json]:
        """The name of the file that describes the features, and their description."""
        file = self._path / FEATURES_FILE
        if file.is_file():
            with _reading(file) as data:
                return FEATURES_FILE, json.loads(data)
        if "features" in self._stored:
            return TFDS_INFO, self._stored["features"]
        raise UnsupportedError(f"it has no {FEATURES_FILE}, as before TFDS 4; {STILL_WORKS}", path=self._path)

    def _parse_features(self, *, with_names: bool = False) -> Any:
        """Return all the features, even those that cannot be read."""
        name, description = self._features_json
        with _blaming(self._path / name):
            return _features_json.parse(description, self._read_names if with_names else None)

    def _read_names(self, label: Feature) -> tuple[str, ...] | None:
        file = _within(self._path, labels_file(label.path))
        if not file.is_file():
            return None
        with _reading(file) as data:
            lines = [line.strip() for line in re.split(r"[\r\n]", data.decode("utf-8-sig"))]
            names = tuple(line for line in lines if line)
            if label.num_classes and len(names) != label.num_classes:
                raise DecodeError(
                    f"it has {len(names):,} names, but {label.key!r} has {label.num_classes:,} classes; "
                    "give each class one line"
                )
        return names


def info(folder: AnyPath) -> Info:
    """Describe a prepared dataset, without reading a shard.

    Args:
        folder: The path or URL of a version. For that of a config or a name, the default config and the
            highest version are taken.

    Raises:
        FileNotFoundError: There is no prepared dataset there.
        DecodeError: Its JSON or label files are damaged.
        UnsupportedError: It has no features.json, or a feature of an unknown class.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.info("tests/fixtures/tfds/digits").splits
        {'train': 12, 'test': 4}
    """
    result = Info(folder)
    _ = result.features
    return result


def labels_file(path: tuple[str, ...]) -> str:
    """Return the name of the file that has the names of a label's classes."""
    return "-".join(name.replace("/", ".") for name in path) + LABELS_SUFFIX


def shard_names(template: str, dataset: str, split: str, file_format: str, count: int) -> list[str]:
    padded_count = f"{count:05}"
    template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
    values = {"DATASET": dataset, "SPLIT": split, "FILEFORMAT": file_format, "NUM_SHARDS": padded_count}
    for variable, value in values.items():
        template = template.replace("{" + variable + "}", value)
    return [template.replace("{SHARD_INDEX}", str(n).zfill(len(padded_count))) for n in range(count)]


def version_in(folder: Location) -> Location:
    """Go from a name's folder to its default or only config, and from there to the highest version."""
    if (folder / TFDS_INFO).is_file():
        return folder
    if (folder / CONFIG_FILE).is_file():
        with _reading(folder / CONFIG_FILE) as data:
            folder = _within(folder, camel_cased(json.loads(data))["defaultConfigName"])
    if version := _highest_version(folder):
        return version
    versions = [version for config in folder.children() if (version := _highest_version(config))]
    if len(versions) > 1:
        configs = ", ".join(version.parent.name for version in versions)
        raise UsageError(f"name one of its folders: {configs}", path=folder)
    if not versions:
        with _other_kinds.explained(folder, _other_kinds.TFDS):
            raise folder.not_found(f"No prepared dataset, with a {TFDS_INFO}, in")
    return versions[0]


def _highest_version(folder: Location) -> Location | None:
    versions = [child for child in folder.children() if VERSION.fullmatch(child.name)]
    versions.sort(key=lambda version: list(map(int, version.name.split("."))), reverse=True)
    return next((version for version in versions if (version / TFDS_INFO).is_file()), None)


def _within(folder: Location, name: str) -> Location:
    """Return the place of a name that was read from a file, and so cannot be trusted."""
    if name.startswith("/") or "\\" in name or "://" in name or ".." in name.split("/") or ntpath.isabs(name):
        raise DecodeError(f"it names {name!r}, which is outside the dataset's folder")
    return folder / name


@contextmanager
def _reading(file: Location) -> Iterator[bytes]:
    with _files.reading(file) as stream, _blaming(file):
        yield stream.read()


@contextmanager
def _blaming(file: Location) -> Iterator[None]:
    """Report the errors of a block that takes a file's contents apart as damage to that file."""
    try:
        with located(file):
            yield
    except UnicodeDecodeError:
        raise DecodeError("it is not UTF-8 text; save it as UTF-8", path=file) from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"it is not as TFDS writes it ({type(error).__name__}: {error})"
        raise DecodeError(reason, path=file) from None
