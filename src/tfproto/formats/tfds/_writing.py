"""Write a dataset that TFDS's `builder_from_directory` reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfproto._io._files import Draft
from tfproto._io._location import AnyPath, Location
from tfproto.errors import Remedy, UsageError, located
from tfproto.formats._arrays._coercion import about
from tfproto.formats._recordio import _scanner
from tfproto.formats._saving import _commit
from tfproto.formats.tfds import _features, _features_json, _publishing
from tfproto.formats.tfds._encoding import Encoder
from tfproto.formats.tfds._features import Feature, leaves
from tfproto.formats.tfds._features_json import Json, json_bytes
from tfproto.formats.tfds._info import CONFIG_FILE, FEATURES_FILE, VERSION, Info, info, labels_file
from tfproto.formats.tfds._publishing import WrittenSplit

_SPLIT_NAME = re.compile(r"[\w-]*[^\W_][\w-]*")
# What a copy keeps of dataset_info.json. The other fields describe the original's files.
_INHERITED_FIELDS = ("description", "citation", "location", "redistributionInfo")


def write(
    folder: AnyPath,
    splits: Mapping[str, Iterable[Any]],
    *,
    like: Info | None = None,
    features: Mapping[str, Any] | Feature | Iterable[str] | None = None,
    name: str | None = None,
    shard_size: int = 128 << 20,
    force: bool = False,
) -> Info:
    """Write a version of a dataset, and return its `Info`. The folder has no dataset until all is written.

    Examples are nested dicts, as `open` gives them, and each is checked against the features. An image that
    is given as bytes is stored unchanged, and so is one that `open` gave and whose pixels are still the same.
    Any other array is encoded.

    Args:
        folder: A path or URL that ends in `name/version` or `name/config/version`.
        splits: For each split's name, its examples. They are written as they come, and keep their order.
        like: A dataset to take the features, the names of labels, the description and the citation from.
        features: Nested dicts of what `tensor`, `image`, `text`, `class_label`, `steps` and `sequence` return,
            or of features from an `Info`. With `like` it may instead be a list of paths, as for `open`.
        name: The dataset's name, which marks the folder after it as a config. By default it is that of the
            folder above the version, unless `like` or the folders show that to be a config.
        shard_size: The bytes after which a new shard is begun.
        force: Replace the version if it exists. It stays whole until the new one is complete.

    Raises:
        ExistsError: The version exists, and `force` is not set.
        UsageError: The folder or a split has a name that TFDS cannot use, or there are no features.
        ValueError: An example does not fit the features. A value of the wrong type raises TypeError.

    Example:
        >>> from tfproto.formats import tfds
        >>> episodes = tfds.open("tests/fixtures/tfds/episodes", "train")
        >>> kept = (episode for episode in episodes if len(episode["steps"]) > 2)
        >>> like = tfds.info("tests/fixtures/tfds/episodes")
        >>> tfds.write("memory://write/long_episodes/1.0.0", {"train": kept}, like=like).splits
        {'train': 3}
    """
    path = Location(folder).absolute()
    path = path if path.name else path.parent
    if like is not None and not isinstance(like, Info):
        raise TypeError(f"like is what tfds.info returns, not {type(like).__name__}")
    if shard_size < 1:
        raise ValueError(f"shard_size must be positive, not {shard_size}")
    _check_splits(splits)
    description = _describe(path, name, like)
    features_json, features = _chosen_features(features, like)
    if like is not None and "supervisedKeys" in like._stored and _has_features_of(like, features):
        description["supervisedKeys"] = like._stored["supervisedKeys"]  # For TFDS's `as_supervised=True`.
    files = _label_files(features) | {FEATURES_FILE: json_bytes(features_json)}
    encoder = Encoder(features)

    # Drafts lie beside the version's folder, since TFDS would take even an empty one for the newest version.
    path = path.resolved()
    with _commit.saving(path) as save:
        _publishing.require_free(path, force)
        written = []
        for split, examples in splits.items():
            written.append(_write_split(save, path, split, examples, encoder, shard_size))
        _publishing.publish(save, path, description, written, files, force)
    return info(path)


def _check_splits(splits: Mapping[str, Iterable[Any]]) -> None:
    if not isinstance(splits, Mapping):
        raise TypeError(f"splits is a dict such as {{'train': examples}}, not {type(splits).__name__}")
    if not splits:
        raise UsageError("a dataset needs one split or more")
    for split, examples in splits.items():
        if not isinstance(split, str) or not _SPLIT_NAME.fullmatch(split) or split == "all":
            raise UsageError(
                f"a split's name has letters, digits, '_' and '-', and is not 'all'; not {split!r}"
            )
        if isinstance(examples, (Mapping, str, bytes)) or not hasattr(examples, "__iter__"):
            raise TypeError(
                f"split {split!r} is a list or iterator of examples, not {type(examples).__name__}"
            )


def _describe(folder: Location, name: str | None, like: Info | None) -> Json:
    """Return dataset_info.json, without its splits."""
    if not VERSION.fullmatch(folder.name):
        raise UsageError(f"a dataset's folder ends in its version, as {folder / '1.0.0'} does", path=folder)
    above, two_above = folder.parent, folder.parent.parent
    if name is None:
        is_like_config = like is not None and (
            like.name == two_above.name != above.name or like._stored.get("configName") == above.name
        )
        is_config = is_like_config or (two_above / CONFIG_FILE).is_file()
        name = two_above.name if is_config else above.name
    else:
        is_config = name == two_above.name

    # TFDS takes only such names, where a folder may be called anything.
    name = re.sub(r"\W", "_", name)
    if not re.match("[a-zA-Z]", name):
        name = "dataset_" + name
    description: Json = {"name": name, "version": folder.name, "fileFormat": "tfrecord"}
    if is_config:
        description["configName"] = above.name
    for field in _INHERITED_FIELDS:
        if like is not None and field in like._stored:
            description[field] = like._stored[field]
    return description


def _chosen_features(given: Any, like: Info | None) -> tuple[Json, Any]:
    """Return features.json, and the features as a reader will find them there."""
    if not isinstance(given, (Mapping, Feature)):
        if like is None:
            remedies = [
                Remedy("like", ..., "to copy another dataset's"),
                Remedy("features", ..., "as a dict"),
            ]
            raise UsageError("the features are not described", remedies=remedies)
        with located(like._path):
            given = like.features if given is None else _features.select(like.features, given)
    features_json = _features_json.to_json(given)
    if like is not None and features_json == _features_json.to_json(like._parse_features()):
        features_json = like._features_json[
            1
        ]  # It has what `Feature` does not keep, such as a Video's class.

    given_names = dict(_names_in(given, ()))
    like_classes = {leaf.path: leaf.num_classes for leaf in leaves(like.features)} if like else {}

    def names_of(label: Feature) -> tuple[str, ...] | None:
        names = given_names.get(label.path)
        if not names and like and like_classes.get(label.path) == label.num_classes:
            return like._read_names(label)
        return names

    features = _features_json.parse(features_json, names_of)
    keys = [leaf.key for leaf in leaves(features)]
    if not keys or "" in keys:
        raise UsageError("the features are a dict with one name or more, such as {'steps': tfds.steps(...)}")
    for key in keys:
        if keys.count(key) > 1:
            raise UsageError(f"two features have the path {key!r}; rename one")
    return features_json, features


def _has_features_of(like: Info, features: Any) -> bool:
    return {leaf.key for leaf in leaves(like._parse_features())} <= {leaf.key for leaf in leaves(features)}


def _names_in(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], tuple[str, ...] | None]]:
    """Yield where each of a caller's features stands, and the names of its classes."""
    if isinstance(node, Mapping):
        for name, child in node.items():
            yield from _names_in(child, (*path, name))
    elif node.step is not None:
        yield from _names_in(node.step, path)
    else:
        yield path, node.names


def _label_files(features: Any) -> dict[str, bytes | None]:
    """Return the file of each label. One whose classes have no names must have no file."""
    files: dict[str, bytes | None] = {}
    for leaf in leaves(features):
        if leaf.num_classes is None:
            continue
        if leaf.names and leaf.num_classes not in (0, len(leaf.names)):
            raise ValueError(f"{leaf.key!r} has {leaf.num_classes:,} classes, but {len(leaf.names):,} names")
        data = "".join(name + "\n" for name in leaf.names).encode() if leaf.names else None
        if files.setdefault(labels_file(leaf.path), data) != data:
            raise UsageError(
                f"{leaf.key!r} would share {labels_file(leaf.path)} with another label; rename one"
            )
    return files


def _write_split(
    save: _commit.Save,
    folder: Location,
    split: str,
    examples: Iterable[Any],
    encoder: Encoder,
    shard_size: int,
) -> WrittenSplit:
    """Write a split's shards as drafts. Their names say how many there are, so they get them later."""
    drafts: list[Draft] = []
    lengths: list[int] = []
    sizes: list[int] = []
    for number, example in enumerate(examples):
        if not drafts or sizes[-1] >= shard_size:
            if drafts:
                drafts[-1].finish(sync=False)
            drafts.append(save.draft(folder / split))
            lengths.append(0)
            sizes.append(0)
        try:
            record = encoder.encode(example)
        except (TypeError, ValueError):
            with about(f"example {number} of split {split!r}"):
                raise
        drafts[-1].file.write(_scanner.frame(record))
        lengths[-1] += 1
        sizes[-1] += len(record)
        del record  # It may be large, and would otherwise live until the next one is made.
    if drafts:
        drafts[-1].finish(sync=False)
    return WrittenSplit(split, drafts, lengths, sum(sizes))
