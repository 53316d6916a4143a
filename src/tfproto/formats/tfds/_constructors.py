"""Describe the features of a new dataset."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from tfproto.formats._arrays import _dtypes
from tfproto.formats.tfds._features import Feature

# The dtypes whose values an Example holds exactly.
_PLAIN_DTYPES = {"bool", "string", "float16", "float32"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def tensor(dtype: Any, shape: Iterable[int | None] = (), *, compress: bool = False) -> Feature:
    """Describe a number or an array.

    Values are stored exactly. So float64 and bfloat16 are stored as bytes, where TFDS's default would round them.

    Args:
        dtype: A name such as "float32", or NumPy's type.
        shape: The sizes, with None for one that varies. By default it is a single number.
        compress: Store it with zlib, which suits large arrays such as masks.

    Raises:
        ValueError: TFDS cannot store the dtype, or a size is negative.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.tensor("float32", [7])
        Tensor(float32[7])
    """
    name = _dtypes.given(dtype).name
    if name not in _PLAIN_DTYPES | {"float64", "bfloat16"}:
        raise ValueError(f"a TFDS tensor holds bools, integers, floats or strings, not {name}")
    if compress and name == "string":
        raise ValueError("only numbers can be compressed, not strings")
    encoding = "none" if name in _PLAIN_DTYPES else "bytes"
    if compress:
        encoding = "zlib"
    return Feature("Tensor", (), (), name, _checked_shape(shape), encoding)


def image(
    shape: Iterable[int | None] = (None, None, 3), dtype: Any = "uint8", *, format: str = "png"
) -> Feature:
    """Describe an image. Its value is an array, or the bytes of an image file, which are stored unchanged.

    Args:
        shape: The height, the width, and 1, 3 or 4 channels. The height and width may be None.
        dtype: "uint8", "uint16", or "float32" for one channel, such as depth.
        format: How arrays are encoded: "png", which keeps every value, or "jpeg", at quality 95.

    Raises:
        ValueError: The format cannot hold such an image.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.image([256, 256, 3], format="jpeg")
        Image(uint8[256,256,3])
    """
    sizes, name = _checked_shape(shape), _dtypes.given(dtype).name
    allowed_channels = {
        ("png", "uint8"): (1, 3, 4),
        ("png", "uint16"): (1, 3, 4),
        ("png", "float32"): (1,),
        ("jpeg", "uint8"): (1, 3),
    }.get((format, name))
    if allowed_channels is None:
        raise ValueError(
            f"an image is a png of uint8, uint16 or float32, or a jpeg of uint8; not a {format} of {name}"
        )
    if len(sizes) != 3 or sizes[2] not in allowed_channels:
        channels = " or ".join(map(str, allowed_channels))
        raise ValueError(
            f"the shape of a {format} of {name} is a height, a width and {channels}; not {list(sizes)}"
        )
    return Feature("Image", (), (), name, sizes, "file", details={"encodingFormat": format})


def text() -> Feature:
    """Describe a string. It is given as `str` or `bytes`, and is read back as `bytes`.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.text()
        Text(string[])
    """
    return Feature("Text", (), (), "string")


def class_label(classes: Iterable[str] | int) -> Feature:
    """Describe a label. It is given as a class's name or number, or -1 for none, and is read back as the number.

    Args:
        classes: The names of the classes, or how many there are.

    Raises:
        ValueError: There is no class, or a name is repeated or would not survive in a file of lines.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.class_label(["open", "closed"])
        ClassLabel(int64[], 2 classes)
    """
    if isinstance(classes, str):
        raise TypeError(f"classes is a list of names or a number, not the string {classes!r}")
    names = tuple(classes) if isinstance(classes, Iterable) else None
    count = operator.index(classes) if names is None else len(names)  # type: ignore[arg-type]
    if count < 1:
        raise ValueError("a label needs one class or more")
    seen = set()
    for name in names or ():
        if not isinstance(name, str):
            raise TypeError(f"the name of a class is a str, not {name!r}")
        if not name or name != name.strip() or set(name) & set("\r\n\ufeff"):
            raise ValueError(f"the name of a class is one line, with no space around it; not {name!r}")
        if name in seen:
            raise ValueError(f"two classes are named {name!r}")
        seen.add(name)
    return Feature("ClassLabel", (), (), "int64", num_classes=count, names=names)


def steps(features: Mapping[str, Any] | Feature) -> Feature:
    """Describe the steps of an episode, which TFDS calls a Dataset.

    Their value is a list of steps, a dict with a column for each feature, or the `Steps` of another episode.

    Args:
        features: Those of one step.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.steps({"reward": tfds.tensor("float32")})
        Dataset({'reward': Tensor(float32[])})
    """
    return Feature("Dataset", (), (), step=features)


def sequence(features: Mapping[str, Any] | Feature) -> Feature:
    """Describe a list of any length, such as the objects in a picture. Unlike steps, it is read back whole.

    Args:
        features: Those of one item.

    Example:
        >>> from tfproto.formats import tfds
        >>> tfds.sequence(tfds.text())
        Sequence(Text(string[]))
    """
    return Feature("Sequence", (), (), step=features)


def _checked_shape(shape: Iterable[int | None]) -> tuple[int | None, ...]:
    if not isinstance(shape, Iterable):
        raise TypeError(f"a shape is a list of sizes, such as [7], not {shape!r}")
    sizes = tuple(None if size is None else operator.index(size) for size in shape)
    if any(size is not None and size < 1 for size in sizes):
        raise ValueError(f"a size is positive, or None if it varies; not {list(sizes)}")
    return sizes
