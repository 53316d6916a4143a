"""A prepared dataset's folder: its description, and which records a split or slice means."""

from __future__ import annotations

import json
import ntpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import fetched_once
from tfproto.errors import DecodeError, LimitError, Remedy, UnsupportedError, UsageError
from tfproto.formats._finding._layout import TFDS_INFO
from tfproto.formats.records import RecordFiles
from tfproto.formats.tfds._features import STILL_WORKS, leaves, parse

FEATURES, LABELS = "features.json", ".labels.txt"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOUND = r"(?:(-?[\d_.]+)(%|shard)?)?"
_TERM = re.compile(rf"([\w-]+)(?:\[(?=-?\d+shard\]|[^:]+:|:[^]]){_BOUND}(:?){_BOUND}\])?")


@contextmanager
def _text_of(file: Location) -> Iterator[str]:
    with _files.reading(file) as stream:
        try:
            yield stream.read().decode()
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise DecodeError(f"it is not as TFDS writes it ({type(error).__name__}: {error})") from None


def _within(folder: Location, name: str) -> Location:
    if re.search(r"^/|\\|://|(^|/)\.\.(/|$)", name) or ntpath.isabs(name):
        raise DecodeError(f"it names {name!r}, which is outside the dataset's folder")
    return folder / name


def _versions(folder: Location) -> list[Location]:
    named = [each for each in folder.children() if re.fullmatch(r"\d+\.\d+\.\d+", each.name)]
    named.sort(key=lambda each: list(map(int, each.name.split("."))))
    return [each for each in named if (each / TFDS_INFO).is_file()]


def version_in(folder: Location) -> Location:
    """Go from a name's folder to its default or only config, and from there to the highest version."""
    if (folder / TFDS_INFO).is_file():
        return folder
    if (metadata := folder / ".config/metadata.json").is_file():
        with _text_of(metadata) as text:
            folder = _within(folder, json.loads(text)["default_config_name"])
    configs = [folder] if _versions(folder) else list(filter(_versions, folder.children()))
    if len(configs) > 1:
        raise UsageError(f"name one of its folders: {', '.join(each.name for each in configs)}", path=folder)
    if not configs:
        raise folder.not_found(f"No prepared dataset, with a {TFDS_INFO}, in")
    return _versions(configs[0])[-1]


class Info:
    """What a dataset says of itself: its `name`, its `version`, and in `splits` the examples that each has."""

    def __init__(self, folder: AnyPath) -> None:
        self._path = version_in(Location(folder))
        with _text_of(self._path / TFDS_INFO) as text:
            self._stored = stored = json.loads(text)
            self.name, self.version = str(stored["name"]), str(stored["version"])
            self._format = stored.get("fileFormat") or "tfrecord"
            self._shards = {split["name"]: self._shards_of(split) for split in stored.get("splits", ())}
        self.splits = {name: sum(shards.values()) for name, shards in self._shards.items()}

    def _shards_of(self, split: dict[str, Any]) -> dict[Location, int]:
        lengths, template = split.get("shardLengths", ()), split.get("filepathTemplate") or _TEMPLATE
        count = f"{len(lengths):05}"
        values = {"SHARD_X_OF_Y": f"{{SHARD_INDEX}}-of-{count}", "NUM_SHARDS": count, "SPLIT": split["name"]}
        for variable, value in (values | {"DATASET": self.name, "FILEFORMAT": self._format}).items():
            template = template.replace(f"{{{variable}}}", value)
        names = (template.replace("{SHARD_INDEX}", str(n).zfill(len(count))) for n in range(len(lengths)))
        shards = {_within(self._path, name): int(n) for name, n in zip(names, lengths, strict=True)}
        if len(shards) < len(lengths) or min(shards.values(), default=0) < 0:
            raise DecodeError(f"split {split['name']!r} has one name for two shards, or a negative length")
        return shards

    @fetched_once
    def features(self) -> Any:
        """Nested dicts of `Feature`, laid out as an example is."""
        is_apart = (self._path / FEATURES).is_file()
        if not (is_apart or "features" in self._stored):
            raise UnsupportedError(f"it has no {FEATURES}, as before TFDS 4; {STILL_WORKS}", path=self._path)
        with _text_of(self._path / (FEATURES if is_apart else TFDS_INFO)) as text:
            return parse(json.loads(text) if is_apart else self._stored["features"])

    @fetched_once
    def labels(self) -> dict[str, list[str]]:
        """The names of the classes, by the path of their feature, such as "objects/label"."""
        labels = {}
        for leaf in (each for each in leaves(self.features) if each.num_classes is not None):
            file = _within(self._path, "-".join(name.replace("/", ".") for name in leaf.path) + LABELS)
            if file.is_file():
                with _text_of(file) as text:
                    labels[leaf.key] = list(filter(None, map(str.strip, text.split("\n"))))
            elif (count := leaf.num_classes or 0) > 1 << 24:
                raise LimitError(f"{leaf.key!r} has {count:,} classes, too many to name", path=self._path)
            else:
                labels[leaf.key] = list(map(str, range(count)))
        return labels


def shards(info: Info) -> dict[Location, int]:
    """Return the shards of every split, in order, with their lengths."""
    if info._format != "tfrecord":
        reason = f"its shards are {info._format}, and neither ArrayRecord nor Parquet shards are decoded"
        raise UnsupportedError(f"{reason}; tfds.info and `show` still describe it", path=info._path)
    return {shard: length for split in info._shards.values() for shard, length in split.items()}


def select(info: Info, split: str | None, max_size: int) -> tuple[RecordFiles[bytes], list[range]]:
    """Return all the records, and the positions that a slice means. An only split need not be named."""
    every = shards(info)
    try:
        if split is None and len(info.splits) > 1:
            raise ValueError("it has several splits")
        spans = [_span(info, term.strip()) for term in ("all" if split is None else split).split("+")]
        if "[" in (split or "") and not any(spans):
            raise ValueError(f"{split!r} selects no example")
    except ValueError as error:
        remedy = Remedy("split", purpose=f"with one of {', '.join(info.splits)} or all, or a slice of one")
        raise UsageError(str(error), path=info._path, remedies=[remedy]) from None
    return RecordFiles(every, None, max_size, list(every.values())), spans


def _span(info: Info, term: str) -> range:
    if term == "all":
        return range(sum(info.splits.values()))
    if not (match := _TERM.fullmatch(term)) or match[1] not in info.splits:
        raise ValueError(f"{term!r} is none of its splits, nor a slice such as train[:75%] or train[2shard]")
    name, low, low_unit, colon, high, high_unit = match.groups()
    unit, total = low_unit or high_unit, info.splits[name]
    if unit == "shard":
        firsts = list(accumulate(info._shards[name].values(), initial=0))
        last = int(high or 0) if colon else int(low) + 1
        bounds = [firsts[n] for n in slice(int(low or 0), last or None).indices(len(firsts) - 1)[:2]]
    else:
        limit = 100 if unit else total
        given = [(float if unit else int)(bound) for bound in (low or 0, high or limit)]
        if max(map(abs, given)) > limit:
            raise ValueError(f"{term!r} reaches beyond the split's {total:,} examples")
        bounds = [round(bound * total / 100 if unit else bound) for bound in given]
    first = sum(list(info.splits.values())[: list(info.splits).index(name)])
    return range(first, first + total)[slice(*bounds)]


def info(folder: AnyPath) -> Info:
    """Describe a prepared dataset, without reading a shard. It raises as `open` does for unknown features.

        >>> from tfproto.formats import tfds
        >>> tfds.info("tests/fixtures/tfds/digits").splits
        {'train': 12, 'test': 4}

    Args:
        folder: The path or URL of a version, or of a config or a name, for the default and highest.
    """
    found = Info(folder)
    _ = found.features
    return found
