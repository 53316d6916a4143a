"""Fuzz the parsers that tfproto has of its own.

    python -m tests.fuzz --list
    python -m tests.fuzz [TARGET ...] [libFuzzer's options, such as -max_total_time=60]

With no target, all are run in turn. Each must return or raise a tfproto error. Checksums are made valid, so that
the fuzzer gets past them. The kernel's targets must also agree with the plain path, and run on a kernel that is
compiled afresh with the address and undefined-behaviour sanitizers, which needs gcc. `kernel` is all of those in one.

An input that breaks a target is saved in tests/fuzz_inputs as TARGET-something, where it becomes a test.
"""

import importlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from array import array
from contextlib import suppress
from pathlib import Path

if "TFPROTO_FUZZ_TARGET" in os.environ:
    import atheris

    if sanitized := os.environ.get("TFPROTO_FUZZ_KERNEL"):
        sys.path.insert(0, sanitized)
    else:  # The kernel's own coverage guides its targets.
        with atheris.instrument_imports(include=["tfproto"]):
            import tfproto._codec._parsing
            import tfproto._codec._printing
            import tfproto.formats.checkpoints
            import tfproto.formats.events
            import tfproto.formats.examples

import numpy as np

import tfproto
from tests._codec import fuzzing
from tests._kernel.both_paths import agree
from tests.formats import handmade
from tfproto import _kernel
from tfproto._wire import _varint
from tfproto.formats import checkpoints, examples, records, tensors
from tfproto.formats._recordio import _compression, _scanner
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats._recordio._window import Window
from tfproto.formats.checkpoints._storage import _ordered_code, _strings_and_variants, _table
from tfproto.formats.events._reading import Reading
from tfproto.formats.events._table import Table
from tfproto.formats.examples import Fixed, Variable, _census, _columns

INPUTS = Path(__file__).with_name("fuzz_inputs")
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


def framed(data):
    return b"".join(handmade.record(part) if part[:1] == b"r" else part for part in data.split(b"|"))


def record_framing(data):
    stored = framed(data)
    assert all(
        handmade.record(each) in stored
        for each in records.read(io.BytesIO(stored), compression=None, on_error=id)
    )
    list(records.read(io.BytesIO(stored), on_error=id, max_size=LIMIT))


def string_payload(data):
    """The first byte is the count, and the second the size of the lengths, whose checksum is put after them."""
    count, end = sum(data[:1]), 2 + sum(data[1:2])
    lengths, position = [], 0
    for _ in range(count):
        length, position = _varint.decode(data[2:end], position)
        lengths.append(length.to_bytes(4 if length < 2**32 else 9, "little")[:8])
    checksum = handmade.masked(b"".join(lengths)).to_bytes(4, "little")
    return _strings_and_variants.decode_strings(data[2:end] + checksum + data[end:], count, big_endian=False)[
        0
    ]


def variant_payload(data):
    with suppress(tfproto.Error):
        _strings_and_variants.decode_variants(data[1:], sum(data[:1]))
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


def kernel_records(data):
    stored, limit = framed(data), LIMIT if len(data) % 4 else sum(data[-1:])

    def read():
        errors = []
        found = records.read(io.BytesIO(stored), compression=None, max_size=limit, on_error=errors.append)
        return list(found), errors

    def viewed():
        found, end = _scanner.intact_records(handmade.record(data * 20) + stored, 0, LIMIT, views=True)
        return list(map(bytes, found)), end

    agree(read)
    agree(viewed)
    agree(lambda: _scanner.frames(data.split(b"|")))


def kernel_shuffled(data):
    """The parts are the indices, the damage that is done after indexing, and the files, of records between commas."""
    indices, damage, *files = [*data.split(b"|", 20), b"", b""]
    stored = [bytearray().join(map(handmade.record, file.split(b",") if file else [])) for file in files]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(files))]
        for path, content in zip(paths, stored, strict=True):
            path.write_bytes(content)
        with records.open(paths, max_size=LIMIT if len(data) % 4 else sum(data[-1:])) as source:
            for number, place, change in zip(damage[::3], damage[1::3], damage[2::3], strict=False):
                content = stored[number % len(files)]
                content[place : place + 1 if change else None] = [change] if change else []
                paths[number % len(files)].write_bytes(content)
            agree(lambda: source.__getitems__(array("b", indices)), (tfproto.Error, IndexError))


def kernel_streams(data):
    limit = LIMIT if len(data) % 4 else sum(data[-1:])

    def outcome(read, items_in):
        messages, errors = [], []
        try:
            for item in read(data, tfproto.OpDef, max_size=limit, on_error=errors.append):
                messages += map(repr, items_in(item))
        except tfproto.Error as error:
            errors.append(error)
        return messages, [(type(error), error.index, error.offset) for error in errors]

    one_by_one = outcome(tfproto.read_delimited, lambda message: [message])
    assert one_by_one == outcome(tfproto.read_delimited_batches, list)


def kernel_dicts(data):
    for cls in (tfproto.GraphDef, tfproto.OpDef, tfproto.SequenceExample):
        with suppress(tfproto.DecodeError):
            fields = cls.parse_from(data).to_dict()
            assert repr(cls.from_dict(fields).to_dict()) == repr(fields)


def kernel_table(data):
    agree(lambda: _table.parse_block(data, len(data)))


FEATURES = {"i": Fixed(int, 2, 7), "f": Variable(float), "s": Fixed(bytes, default="none")}
STEPS = {"i": Variable(int), "f": Fixed(float, default=0), "s": Variable(bytes)}
NULLABLE = {"i": Fixed(int, 2, nullable=True), "s": Fixed("text", nullable=True)}


def tallies(rows):
    census = _census.Census()
    try:
        census.add(rows)
    except _columns.RowError as fault:
        return fault.row
    return sorted(census.items())


def kernel_decode(data):
    rows = data.split(b"|")
    agree(lambda: tallies(rows))
    agree(lambda: examples.parse(rows, NULLABLE))
    agree(lambda: examples.parse(rows))
    agree(lambda: examples.parse(rows, FEATURES))
    agree(lambda: examples.parse(rows, {}, sequence_features=STEPS))
    agree(lambda: examples.to_dict(rows[0]))
    with suppress(_columns.RowError):
        agree(lambda: dict(sorted(_columns.Decoder(None, arrow=True).decode(rows).items())))


def kernel_encode(data):
    rows = data.split(b"|")
    whole = [np.frombuffer(row, "<i8", len(row) // 8) >> (len(row) % 8 * 8) for row in rows]
    table = {"s": [row.split(b",") if row else None for row in rows], "i": whole}
    table[rows[0].decode("latin-1")] = [[byte / 7 for byte in row] for row in rows]

    def write():
        examples.write(file := io.BytesIO(), table)
        return file.getvalue()

    agree(write)
    agree(lambda: examples.from_dict({name: column[-1] for name, column in table.items()}))
    if _kernel.loops:  # Arrow from elsewhere may have any splits and offsets at all.
        for kind in range(4):
            column = (kind, np.frombuffer(data, "u1"), whole[0], whole[-1], np.frombuffer(rows[-1], "u1"))
            _kernel.loops.examples({b"x": column}, 0, 2)


def kernel_scalars(data):
    def read():
        reading = Reading(__file__, LIMIT, purged=False)
        reading.batches = lambda log: [Batch(data.split(b"|"), None, 0, 0)]  # A file would slow the search.
        table = Table(reading, "scalar" if len(data) % 2 else None)
        return list(table.series), table.rows, repr(table.hparams)

    agree(read)


def codec(data):
    fuzzing.parse_and_print(data)


def kernel_codec(data):
    fuzzing.parse_and_print(data)


KERNEL_TARGETS = (
    kernel_records,
    kernel_shuffled,
    kernel_streams,
    kernel_dicts,
    kernel_table,
    kernel_decode,
    kernel_encode,
    kernel_scalars,
    kernel_codec,
)


def kernel(data):
    """The first byte chooses the target, so that a short run has to start only one process."""
    KERNEL_TARGETS[sum(data[:1]) % len(KERNEL_TARGETS)](data[1:])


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
        codec,
        *KERNEL_TARGETS,
        kernel,
    )
}
STRINGS = b"\3\4" + b"\2\0\x82\1" + b"ab" + b"c" * 130


def attempt(target, data):
    with suppress(tfproto.Error):
        TARGETS[target](data)


def seeds(target):
    fixtures = Path(__file__).parent / "fixtures"
    if target in ("table", "kernel_table"):
        blocks = [
            prefix + (fixtures / "checkpoints" / name).read_bytes()[:size]
            for prefix, name, size in data_blocks(fixtures)
        ]
        return blocks if target == "table" else [block[1:] for block in blocks]
    if target == "kernel":
        return [bytes([n]) + seed for n, each in enumerate(KERNEL_TARGETS) for seed in seeds(each.__name__)]
    if target in ("codec", "kernel_codec"):
        return fuzzing.seeds()
    if target == "kernel_records":
        return [b"r|record|" + b"r" * 500, b"r1|junk|r2|" + handmade.record(b"cut")[:-1]]
    if target == "kernel_shuffled":
        files = b"|".join([b"a,,bc", b"", *[b"one,two"] * 10])
        return [
            bytes([*range(22, -1, -1), 255]) + b"|%b|" % damage + files
            for damage in (b"", b"\2\15x", b"\2\30\0")
        ]
    if target == "kernel_dicts":
        attr = {"T": {"type": "DT_FLOAT"}, "f": {"func": {"attr": {"l": {"list": {"type": [1, 999]}}}}}}
        graph = tfproto.GraphDef(node=[{"name": "a", "input": ["b"], "attr": attr}])
        return [graph.to_bytes(), *seeds("kernel_decode")[:3]]
    if target == "string_payload":
        return [STRINGS, b"\0\0"]
    if target == "kernel_scalars":
        logs = sorted(fixtures.glob("event_logs/**/*tfevents*"))
        restart = tfproto.Event(step=1, session_log={"status": "START"}).to_bytes()
        short = [each for each in records.read(logs) if len(each) < 200 and b"|" not in each]
        return [b"|".join([each, each, restart, each]) for each in short]
    if target == "kernel_encode":
        return [np.arange(3).tobytes() + b"|a,b||" + np.array([0, 2, -1, 300]).tobytes()]
    if target == "kernel_decode":
        row = {"i": [-1, 300], "f": [0.5, 2.0], "s": "a", "a name of more than 16 bytes": list(range(20))}
        sequence = {"context": row, "feature_lists": {"i": [[1, 2], None], "f": [0.5], "s": [["a", ""]]}}
        made = [examples.from_dict(each).to_bytes() for each in (row, {"f": None}, sequence)]
        return [*made, b"|".join(made), b"|".join(records.read(fixtures / "records/examples.tfrecord"))]
    patterns = {
        "snappy_framing": "snapshots/save_snappy/**/*.snapshot",
        "variant_payload": "[tv]*/*.pb",
        "stream_framing": "streams/*.bin",
        "kernel_streams": "streams/*.bin",
    }
    return [path.read_bytes() for path in fixtures.glob(patterns.get(target, "records/examples.*"))]


def data_blocks(fixtures):
    for prefix, name in ((b"\0", "v2_sharded/model.index"), (b"\x80", "v1_sharded/model-00000-of-00002")):
        metaindex = _varint.decode((fixtures / "checkpoints" / name).read_bytes()[-48:])[0]
        yield prefix, name, metaindex - 5


def fuzz(name):
    assert _kernel.loops or not name.startswith("kernel"), "the sanitized kernel was not loaded"
    atheris.Setup(sys.argv, lambda data: attempt(name, data))
    atheris.Fuzz()


def sanitized_environment(folder):
    from tools.kernel import compile_package

    os.environ["CC"] = "gcc"
    coverage = str(folder / "coverage.o")
    subprocess.run(
        ["gcc", "-O2", "-fPIC", "-c", INPUTS.with_name("fuzz_coverage.c"), "-o", coverage], check=True
    )
    # gcc's own runtime would take over libFuzzer's hooks and leave it blind, so atheris's is used instead.
    flags = [
        "-fsanitize=address,undefined",
        "-fsanitize-undefined-trap-on-error",
        "-static-libasan",
        "-fsanitize-coverage=trace-pc",
        coverage,
        "-O1",
        "-g",
    ]
    package = shutil.copytree(Path(tfproto.__file__).parent, folder / "sanitized/tfproto")
    compile_package(package, flags)
    runtime = Path(importlib.import_module("atheris").path(), "asan_with_fuzzer.so")
    return {
        "TFPROTO_FUZZ_KERNEL": str(package.parent),
        "TFPROTO_NO_KERNEL": "",
        "LD_PRELOAD": str(runtime),
        "PYTHONMALLOC": "malloc",  # Python's own allocator would hide the ends of small objects.
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:malloc_context_size=0:quarantine_size_mb=16",
    }


def main(arguments):
    if arguments == ["--list"]:
        print(*TARGETS, sep="\n")
        return None
    options = [each for each in arguments if each.startswith("-")]
    names = [each for each in arguments if each not in options] or [
        name for name in TARGETS if name != "kernel"
    ]
    if not set(names) <= set(TARGETS) or any(each.startswith("--") for each in options):
        return __doc__
    INPUTS.mkdir(exist_ok=True)
    failed, sanitizers = [], None
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            (corpus := Path(folder, name)).mkdir(exist_ok=True)
            for number, seed in enumerate(seeds(name)):
                (corpus / str(number)).write_bytes(seed)
            environment = os.environ | {"TFPROTO_FUZZ_TARGET": name}
            if name.startswith("kernel"):
                sanitizers = sanitizers or sanitized_environment(Path(folder))
                environment |= sanitizers
            elif name == "codec":  # Its twin, `kernel_codec`, runs the same source compiled.
                environment["TFPROTO_NO_KERNEL"] = "1"
            defaults = [f"-artifact_prefix={INPUTS / name}-", "-timeout=10", "-max_total_time=60"]
            command = [sys.executable, "-m", "tests.fuzz", *defaults, *options, corpus]
            if subprocess.run(command, env=environment).returncode:
                failed.append(name)
    return f"These targets failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    target = os.environ.get("TFPROTO_FUZZ_TARGET")
    sys.exit(fuzz(target) if target else main(sys.argv[1:]))
