"""A batch of large records is parsed in pieces, so that it holds only what was asked for."""

import io
import tracemalloc

import pytest

import tfproto
from tests._kernel.both_paths import comparable
from tests.formats.examples.test_examples import stream
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Variable, _grouping

FEATURES = {"id": Fixed(int), "words": Variable("text"), "xy": Fixed(float, 2, nullable=True)}
STEPS = {"steps": Variable(int)}


def row(number):
    context = {"id": number, "words": ["w"] * (number % 3)}
    if number % 4 == 3:
        context["xy"] = [0.5, number + 0.5]
    return {"context": context, "feature_lists": {"steps": [[number] * n for n in range(number % 4)]}}


def files(rows):
    """Each file yields a run of its own, after which a piece may end."""
    return [stream([each]) for each in rows]


class Pipe(io.BytesIO):
    def seekable(self):
        return False


READERS = {
    "arrays": lambda sources: examples.read_batches(sources, FEATURES, batch_size=5),
    "steps": lambda sources: examples.read_batches(sources, sequence_features=STEPS, batch_size=5),
    "pipes": lambda sources: examples.read_batches(
        [Pipe(each.getvalue()) for each in sources], sequence_features=STEPS, batch_size=5
    ),
    "arrow": lambda sources: (
        each.to_pydict() for each in examples.read_arrow(sources, FEATURES, batch_size=5)
    ),
    "no columns": lambda sources: map(len, examples.read_arrow(sources, {}, batch_size=5)),
}


@pytest.mark.parametrize("name", READERS)
def test_pieces_join_to_the_same_batches(monkeypatch, name):
    rows = [row(number) for number in range(12)]
    whole = comparable(list(READERS[name](files(rows))))
    monkeypatch.setattr(_grouping, "_PIECE_BYTES", 100)
    pieced = comparable(list(READERS[name](files(rows))))
    if name == "pipes":  # Their features come in the order in which they were first seen.
        assert sorted(repr(pieced)) == sorted(repr(whole))
    else:
        assert pieced == whole


def test_the_pieces_before_a_fault_come_as_one_short_batch(monkeypatch):
    monkeypatch.setattr(_grouping, "_PIECE_BYTES", 1)
    batches = examples.read_batches(files([{"id": 0}, {"id": 1}, {"id": "a"}]), {"id": Fixed(int)})
    assert next(batches)["id"].tolist() == [0, 1]
    with pytest.raises(tfproto.DecodeError, match="'id' holds string"):
        next(batches)


@pytest.mark.parametrize("reader", [examples.read_batches, examples.read_arrow])
def test_one_small_feature_does_not_hold_the_whole_records(tmp_path, monkeypatch, reader):
    monkeypatch.setattr(_grouping, "_PIECE_BYTES", 1 << 20)
    records.write(tmp_path / "a", [examples.from_dict({"id": 1, "video": bytes(1 << 20)})] * 2)
    tracemalloc.start()
    try:
        (batch,) = reader([tmp_path / "a"] * 40, {"id": Fixed(int)})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(batch["id"]) == 80 and peak < 25 << 20
