"""features.json, in each of its three spellings, as nested dicts of `Feature`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfproto.errors import UnsupportedError
from tfproto.formats._arrays import _dtypes

IMAGES = ("Image", "LabeledImage")
STILL_WORKS = "`cat --split`, and records.read with a pattern of shards, still give the raw Examples"
_TEXT = {"type": "Text", "content": {}}
_FIXED = {"Text": ("string", ()), "ClassLabel": ("int64", ()), "BBoxFeature": ("float32", (4,))}
_LEAVES = (*_FIXED, *IMAGES, "Tensor", "Scalar", "Audio", "Video")


@dataclass(frozen=True)
class Feature:
    """One value of an example, or a Dataset, whose `step` holds the features of each step.

    Attributes:
        kind: TFDS's class, such as "Image".
        shape: That of one item, with None for an unknown size.
        lengths: Those of the Sequences and Datasets around it, outermost first.
        encoding: "none", "bytes" or "zlib" for a tensor, and "file" for an image or audio file.
    """

    kind: str
    path: tuple[str, ...]
    lengths: tuple[int | None, ...]
    dtype: str = ""
    shape: tuple[int | None, ...] = ()
    encoding: str = "none"
    optional: bool = False
    num_classes: int | None = None
    step: Any = None

    @property
    def key(self) -> str:
        return "/".join(self.path)


def leaves(features: Any) -> Iterator[Feature]:
    if isinstance(features, dict):
        yield from (leaf for child in features.values() for leaf in leaves(child))
    else:
        yield from leaves(features.step) if features.kind == "Dataset" else [features]


def _size(stored: Any) -> int | None:
    return None if stored is None or int(stored) < 0 else int(stored)


def parse(node: dict[str, Any], path: tuple[str, ...] = (), lengths: tuple[int | None, ...] = ()) -> Any:
    """Return the features of a node. A Sequence leaves only its length, in each feature under it."""
    body: Any
    if "pythonClassName" in node:
        name, is_plain = node["pythonClassName"], "jsonFeature" in node
        body = next((each["json"] if is_plain else each for each in node.values() if type(each) is dict), {})
    else:
        name, body, is_plain = node["type"], node["content"], not node.get("proto_cls")
    kind, body = name.rpartition(".")[2], json.loads(body) if isinstance(body, str) else body
    if kind == "FeaturesDict":
        children = body if is_plain else body.get("features", {})
        return {key: parse(child, (*path, key), lengths) for key, child in children.items()}
    if kind == "Translation":
        return {key: parse(_TEXT, (*path, key), lengths) for key in body["languages"]}
    if kind == "TranslationVariableLanguages":
        return {key: parse(_TEXT, (*path, key), (*lengths, None)) for key in ("language", "translation")}
    if kind in ("Sequence", "Dataset"):
        item = parse(body["feature"], path, (*lengths, _size(body.get("length"))))
        return item if kind == "Sequence" else Feature(kind, path, lengths, step=item)
    is_file = kind in (*IMAGES, "Video") or body.get("lazyDecode") or body.get("lazy_decode")
    encoding = "file" if is_file else body.get("encoding", "none").lower()
    if kind not in _LEAVES or encoding not in ("file", "none", "bytes", "zlib") or body.get("use_encoder"):
        raise UnsupportedError(f"{'/'.join(path)!r} has an unknown class or encoding, {name}; {STILL_WORKS}")
    sizes = body.get("shape") or {}
    shape = tuple(map(_size, sizes.get("dimensions", ()) if isinstance(sizes, dict) else sizes))
    dtype, shape = _FIXED.get(kind) or (_dtypes.given(body.get("dtype", "uint8")).name, shape)
    if kind == "Video":
        kind, lengths, shape = "Image", (*lengths, shape[0]), shape[1:]
    count = body.get("label", body).get("numClasses") or body.get("num_classes") or body.get("labels")
    classes = int(count or 0) if kind in ("ClassLabel", "LabeledImage") else None
    return Feature(kind, path, lengths, dtype, shape, encoding, bool(body.get("optional")), classes)
