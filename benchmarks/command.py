"""Printing records with the command, and JSON Lines."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from google.protobuf import json_format, text_format

import tfproto
from benchmarks.timing import Row, python, race
from tfproto import Example
from tfproto.formats import examples, records

_PRINTED = 20_000
_LINES = 3_000
_PRINT_LOOP = """
import sys
from tfproto import Example
from tfproto.formats import records
for example in records.read(sys.argv[1], Example):
    print(example)
"""
_JSON_LOOP = """
import sys
from google.protobuf.json_format import MessageToJson
from tfproto import Example
from tfproto.formats import records
for example in records.read(sys.argv[1], Example):
    print(MessageToJson(example, indent=None))
"""


def run(folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    columns = {
        "label": random.integers(10, size=_PRINTED),
        "position": random.random((_PRINTED, 4), np.float32),
        "tokens": random.integers(30_000, size=(_PRINTED, 16)),
        "word": [f"word{number}" for number in random.zipf(1.5, _PRINTED)],
    }
    path = folder / "train.tfrecord"
    examples.write(path, columns)
    messages = list(records.read(path, Example))

    yield _cat_as_text(path, messages)
    yield _cat_as_json(path, messages)
    yield _writing(folder, messages[:_LINES])
    yield _reading(folder / "train.jsonl", messages[:_LINES])


def _cat_as_text(path: Path, messages: list[Example]) -> Row:
    ours, peer = partial(python, "-m", "tfproto", "cat", path), partial(python, "-c", _PRINT_LOOP, path)
    for printed in (ours(), peer()):
        texts = printed.split("features {")[1:]
        assert len(texts) == len(messages)
        for text, message in zip(texts[::100], messages[::100], strict=True):
            assert text_format.Parse("features {" + text, Example()) == message
    times = race(ours, peer, rounds=3)
    return Row(f"`tfproto cat` of {_PRINTED:,} Examples, whole process", "A loop of `print`", *times)


def _cat_as_json(path: Path, messages: list[Example]) -> Row:
    ours = partial(python, "-m", "tfproto", "cat", "--json", path)
    peer = partial(python, "-c", _JSON_LOOP, path)
    for printed in (ours(), peer()):
        assert list(tfproto.read_jsonl(printed.encode(), Example)) == messages
    times = race(ours, peer, rounds=3)
    return Row("The same with `--json`", "A loop of `print` and `MessageToJson`", *times)


def _writing(folder: Path, messages: list[Example]) -> Row:
    targets = (folder / f"{number}.jsonl" for number in count())  # Replacing a file would time the disk.

    def ours() -> Path:
        tfproto.write_jsonl(path := next(targets), messages)
        return path

    def peer() -> Path:
        with open(path := next(targets), "w") as file:
            for message in messages:
                file.write(json_format.MessageToJson(message, indent=None) + "\n")
        return path

    assert _read_with_protobuf(ours()) == _read_with_protobuf(peer()) == messages
    return Row(f"`write_jsonl`, {_LINES:,} Examples", "A loop of `MessageToJson`", *race(ours, peer))


def _reading(path: Path, messages: list[Example]) -> Row:
    def ours() -> list[Example]:
        return list(tfproto.read_jsonl(path, Example))

    tfproto.write_jsonl(path, messages)
    peer = partial(_read_with_protobuf, path)
    assert ours() == peer() == messages
    return Row(
        f"`read_jsonl`, {_LINES:,} Examples", "A loop of `json.loads` and `ParseDict`", *race(ours, peer)
    )


def _read_with_protobuf(path: Path) -> list[Example]:
    with open(path) as file:
        return [json_format.ParseDict(json.loads(line), Example()) for line in file]
