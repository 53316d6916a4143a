"""Fuzz the parsers that tfproto has of its own: `python -m tests.fuzz TARGET [libFuzzer's options]`.

Each target must return or raise a tfproto error. Checksums are made valid, so that the fuzzer gets past them.
Put an input that breaks one in tests/fuzz_inputs as TARGET-something, and it becomes a test.
"""

import io
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["tfproto"]):
        import tfproto.formats.checkpoints
        import tfproto.formats.examples

import tfproto
from tests.formats import handmade
from tfproto._wire import _varint
from tfproto.formats import checkpoints, records, tensors
from tfproto.formats._shared import _compression
from tfproto.formats._shared._window import Window
from tfproto.formats.checkpoints import _ordered_code, _payloads
from tfproto.formats.examples import _columns

LIMIT = 1 << 20


def table(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.index" if data[:1] < b"\x80" else "m")
        path.write_bytes(handmade.table(data[1:], kind=data[:1] == b"\1"))
        Path(folder, "m.data-00000-of-00001").write_bytes(bytes(64))
        with suppress(FileNotFoundError), checkpoints.open(path, max_size=LIMIT) as checkpoint:
            checkpoint.load()


def ordered_code(data):
    halves = (data[: len(data) // 2], data[len(data) // 2 :])
    one, other = ((half[8:], int.from_bytes(half[:8], "big", signed=True)) for half in halves)
    first, second = (_ordered_code.slice_key(name, [(number, -1)]) for name, number in (one, other))
    assert (one < other, one == other) == (first < second, first == second)


def snappy_framing(data):
    list(_compression.expand(Window(iter([data])), "SNAPPY", LIMIT, lambda error: None))


def record_framing(data):
    stored = b"".join(handmade.record(part) if part[:1] == b"r" else part for part in data.split(b"|"))
    assert all(
        handmade.record(each) in stored
        for each in records.read(io.BytesIO(stored), compression=None, on_error=id)
    )
    list(records.read(io.BytesIO(stored), on_error=id, max_size=LIMIT))


def string_payload(data):
    _payloads.decode_strings(data[1:], sum(data[:1]), big_endian=False)


def variant_payload(data):
    with suppress(tfproto.Error):
        _payloads.decode_variants(data[1:], sum(data[:1]))
    tensors.to_numpy(tfproto.TensorProto.parse_from(data), max_size=LIMIT)


def stream_framing(data):
    def outcome(messages):
        seen = []
        try:
            seen.extend(message.to_bytes() for message in messages)
        except tfproto.Error as error:
            return seen, error.index, error.offset
        return seen

    batches = tfproto.read_delimited_batches(data, tfproto.OpDef)
    assert outcome(tfproto.read_delimited(data, tfproto.OpDef)) == outcome(
        op for batch in batches for op in batch
    )


def example_columns(data):
    def outcome(columns):
        return {
            key: (c.dtype, c.rows.tolist(), c.counts.tolist(), repr(c.values.tolist()))
            for key, c in columns.items()
        }

    with suppress(_columns.UnusualEncoding):
        rows = data.split(b"|")
        assert outcome(_columns.fast(rows, None, {})) == outcome(_columns.plain(rows, None, {}))


TARGETS = {
    each.__name__: each
    for each in (
        table,
        ordered_code,
        snappy_framing,
        record_framing,
        string_payload,
        variant_payload,
        stream_framing,
        example_columns,
    )
}


def attempt(target, data):
    with suppress(tfproto.Error):
        TARGETS[target](data)


def seeds(target):
    fixtures = Path(__file__).parent / "fixtures"
    if target == "table":
        return [
            prefix + (fixtures / "checkpoints" / name).read_bytes()[:size]
            for prefix, name, size in data_blocks(fixtures)
        ]
    if target == "example_columns":
        return [b"|".join(records.read(fixtures / "records/examples.tfrecord"))]
    patterns = {
        "snappy_framing": "snapshots/save_snappy/**/*.snapshot",
        "variant_payload": "[tv]*/*.pb",
        "stream_framing": "streams/*.bin",
    }
    return [path.read_bytes() for path in fixtures.glob(patterns.get(target, "records/examples.*"))]


def data_blocks(fixtures):
    for prefix, name in ((b"\0", "v2_sharded/model.index"), (b"\x80", "v1_sharded/model-00000-of-00002")):
        metaindex = _varint.decode((fixtures / "checkpoints" / name).read_bytes()[-48:])[0]
        yield prefix, name, metaindex - 5


if __name__ == "__main__":
    name = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(name)):
            Path(corpus, str(number)).write_bytes(seed)
        prefix = f"-artifact_prefix={Path(__file__).parent}/fuzz_inputs/{name}-"
        atheris.Setup([*sys.argv, prefix, "-timeout=10", corpus], lambda data: attempt(name, data))
        atheris.Fuzz()
