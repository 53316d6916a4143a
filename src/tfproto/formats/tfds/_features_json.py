"""features.json. It is read in each of its three spellings, and written in the current one.

current     {"pythonClassName": CLASS, FIELD: BODY}, which is the JSON of a protobuf message
plain       {"type": CLASS, "content": BODY}, by TFDS 4.4
wrapped     {"type": CLASS, "content": BODY, "proto_cls": ...}, by TFDS 4.5, with a body as in the current one
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tfproto.formats._arrays import _dtypes
from tfproto.formats.tfds._features import UNKNOWN, Feature, is_image, own_lengths

Json: TypeAlias = dict[str, Any]

_PACKAGE = "tensorflow_datasets.core.features"
# For each class that we write: its module in TFDS, and the field that has its body.
_CLASSES = {
    "FeaturesDict": ("features_dict", "featuresDict"),
    "Sequence": ("sequence_feature", "sequence"),
    "Dataset": ("dataset_feature", "sequence"),
    "Tensor": ("tensor_feature", "tensor"),
    "Scalar": ("scalar", "tensor"),
    "Text": ("text_feature", "text"),
    "ClassLabel": ("class_label_feature", "classLabel"),
    "Image": ("image_feature", "image"),
    "LabeledImage": ("labeled_image", "image"),
    "BBoxFeature": ("bounding_boxes", "boundingBox"),
    "Audio": ("audio_feature", "audio"),
}
# The fields that `Feature.details` keeps. Those of the first kind stand beside a body, and the others in it.
_DOC_FIELDS = ("description", "valueRange")
_BODY_FIELDS = (
    "encodingFormat",
    "useColormap",
    "bboxFormat",
    "fileFormat",
    "sampleRate",
    "minimum",
    "maximum",
)
_FIXED_TYPES = {"Text": ("string", ()), "ClassLabel": ("int64", ()), "BBoxFeature": ("float32", (4,))}
_TENSOR_ENCODINGS = ("none", "bytes", "zlib")


def camel_cased(fields: Json) -> Json:
    """Return an object with `shard_lengths` spelled `shardLengths`. protobuf's JSON allows both."""
    return {re.sub(r"_(\w)", lambda match: match[1].upper(), name): value for name, value in fields.items()}


def json_bytes(value: Json) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


@dataclass(frozen=True)
class _Position:
    """Where in an example a node of features.json lies."""

    path: tuple[str, ...] = ()
    lengths: tuple[int | None, ...] = ()
    containers: tuple[tuple[str, str], ...] = ()

    def under(self, name: str) -> _Position:
        return replace(self, path=(*self.path, name))

    def inside(self, kind: str, length: int | None) -> _Position:
        container = (kind, "/".join(self.path))
        return _Position(self.path, (*self.lengths, length), (*self.containers, container))

    def feature(self, kind: str, **fields: Any) -> Feature:
        return Feature(kind, self.path, self.lengths, _containers=self.containers, **fields)


def parse(node: Json, names_of: Callable[[Feature], tuple[str, ...] | None] | None = None) -> Any:
    """Return nested dicts of `Feature`. A Sequence leaves only its length, in each feature under it.

    `names_of` gives the names of a label's classes.
    """

    def parse_node(node: Json, position: _Position) -> Any:
        class_name, body, details = _unwrapped(node)
        kind = class_name.rpartition(".")[2]  # Classes have moved between modules.
        if kind == "FeaturesDict":
            children = body.get("features", {})
            return {name: parse_node(child, position.under(name)) for name, child in children.items()}
        if kind in ("Sequence", "Dataset"):
            item = parse_node(body["feature"], position.inside(kind, _size(body.get("length"))))
            return item if kind == "Sequence" else position.feature(kind, step=item, details=details)
        if kind == "Translation":
            return _texts(body["languages"], position)
        if kind == "TranslationVariableLanguages":
            return _texts(["language", "translation"], position.inside("Sequence", None))
        leaf = _leaf(kind, body, position)
        if leaf is None:
            return position.feature(class_name, encoding=UNKNOWN)
        names = names_of(leaf) if names_of and leaf.num_classes is not None else None
        return replace(leaf, names=names, details=details)

    return parse_node(node, _Position())


def _unwrapped(node: Json) -> tuple[str, Json, Json]:
    """Return a node's class, its body with the current names of fields, and its details."""
    node = camel_cased(node)
    if "pythonClassName" not in node:
        class_name, body, is_plain = node["type"], node["content"], not node.get("protoCls")
    elif "jsonFeature" in node:
        class_name, body, is_plain = node["pythonClassName"], node["jsonFeature"]["json"], True
    else:
        bodies = [value for value in node.values() if isinstance(value, dict)]
        class_name, body, is_plain = node["pythonClassName"], bodies[0] if bodies else {}, False
    if isinstance(body, str):
        body = json.loads(body)
    if is_plain and class_name.rpartition(".")[2] == "FeaturesDict":
        body = {"features": body}
    body = camel_cased(body)
    details = {name: node[name] for name in _DOC_FIELDS if name in node}
    details |= {name: body[name] for name in _BODY_FIELDS if body.get(name) is not None}
    return class_name, body, details


def _texts(names: list[str], position: _Position) -> dict[str, Feature]:
    return {name: position.under(name).feature("Text", dtype="string") for name in names}


def _size(stored: Any) -> int | None:
    return None if stored is None or int(stored) < 0 else int(stored)


def _leaf(kind: str, body: Json, position: _Position) -> Feature | None:
    """Return a feature that holds values, or None if it is one that we cannot read."""
    if body.get("useEncoder"):  # Text that is stored as the numbers of its tokens.
        return None
    if kind in _FIXED_TYPES:
        dtype, fixed_shape = _FIXED_TYPES[kind]
        num_classes = _num_classes(body) if kind == "ClassLabel" else None
        return position.feature(kind, dtype=dtype, shape=fixed_shape, num_classes=num_classes)
    if kind not in ("Tensor", "Scalar", "Audio", "Image", "LabeledImage", "Video"):
        return None

    sizes = body.get("shape") or []
    shape = tuple(map(_size, sizes.get("dimensions", []) if isinstance(sizes, dict) else sizes))
    try:
        dtype = _dtypes.given(body.get("dtype", "uint8")).name
    except (TypeError, ValueError):
        return None
    if kind == "Video":
        frames = position.inside("Sequence", shape[0])
        return frames.feature("Image", dtype=dtype, shape=shape[1:], encoding="file")
    if kind in ("Image", "LabeledImage") or body.get("lazyDecode"):
        num_classes = _num_classes(body) if kind == "LabeledImage" else None
        return position.feature(kind, dtype=dtype, shape=shape, encoding="file", num_classes=num_classes)
    encoding = (body.get("encoding") or "none").lower()
    if encoding not in _TENSOR_ENCODINGS:
        return None
    optional = bool(body.get("optional"))
    return position.feature(kind, dtype=dtype, shape=shape, encoding=encoding, optional=optional)


def _num_classes(body: Json) -> int:
    """Return 0 if the number is not stated."""
    count = camel_cased(body.get("label", body)).get("numClasses") or body.get("labels")
    return max(int(count or 0), 0)


def to_json(node: Any, around: tuple[int | None, ...] = ()) -> Json:
    """Describe nested dicts of `Feature`, which lie within containers of the lengths `around`.

    Where a feature stands in the dicts counts, and not its `path`, so that features can be rearranged.
    """
    if isinstance(node, Mapping):
        for name in node:
            if not isinstance(name, str) or not name:
                raise TypeError(f"a feature's name is a str that is not empty, not {name!r}")
        children = {name: to_json(child, around) for name, child in node.items()}
        return _node("FeaturesDict", {"features": children})
    if not isinstance(node, Feature):
        raise TypeError(
            f"a feature is a dict, or comes from tfds.tensor, tfds.image or the like; not {node!r}"
        )

    lengths = own_lengths(node, len(around))
    if node.kind in ("Sequence", "Dataset"):
        body = {"feature": to_json(node.step, (*around, *lengths, None)), "length": "-1"}
    else:
        body = _leaf_body(node, (*around, *lengths))
    result = _node(node.kind, body, node.details)
    for length in reversed(lengths):
        result = _node("Sequence", {"feature": result, "length": _spelled(length)})
    return result


def _node(kind: str, body: Json, details: Mapping[str, Any] | None = None) -> Json:
    module, field = _CLASSES[kind]
    node: Json = {"pythonClassName": f"{_PACKAGE}.{module}.{kind}", field: body}
    for name, value in (details or {}).items():
        if name in _DOC_FIELDS:
            node[name] = value
        else:
            body[name] = value
    return node


def _spelled(size: int | None) -> str:
    return "-1" if size is None else str(size)


def _leaf_body(feature: Feature, lengths: tuple[int | None, ...]) -> Json:
    classes = {"numClasses": str(feature.num_classes)}
    if feature.kind == "Text":
        return {}
    if feature.kind == "ClassLabel":
        return classes
    body: Json = {"shape": {"dimensions": list(map(_spelled, feature.shape))}, "dtype": feature.dtype}
    if feature.kind == "LabeledImage":
        body["label"] = classes
    elif feature.kind == "Audio" and feature.encoding == "file":
        body |= {"encoding": "NONE", "lazyDecode": True}
    elif feature.kind == "Audio":
        body["encoding"] = _tensor_encoding(feature, lengths).upper()
    elif feature.kind != "BBoxFeature" and not is_image(feature):
        body |= {"encoding": _tensor_encoding(feature, lengths), "optional": feature.optional}
    return body


def _tensor_encoding(feature: Feature, lengths: tuple[int | None, ...]) -> str:
    """From a flat list of values TFDS can work out only one unknown size. With more, items are kept apart."""
    has_unknown_count = None in lengths or len(lengths) > 1
    if feature.encoding != "none" or feature.shape.count(None) + has_unknown_count <= 1:
        return feature.encoding
    if feature.dtype == "string":
        raise ValueError(
            "TFDS cannot store strings with several unknown sizes; use tfds.sequence(tfds.text())"
        )
    return "bytes"
