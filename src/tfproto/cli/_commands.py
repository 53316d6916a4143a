"""The commands. Each parses its arguments, calls the library, and has the result printed."""

import sys
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated, Any

import typer

import tfproto
from tfproto import formats
from tfproto.cli import _cat, _diff, _failures, _show, _verdicts
from tfproto.cli._failures import FAULT
from tfproto.cli._options import (
    DEFAULT_MAX_SIZE,
    As,
    Force,
    IgnoreUnknown,
    Json,
    MaxSize,
    Path,
    Paths,
    Split,
    Tags,
    Type,
    Weights,
    message_class,
)
from tfproto.cli._terminal import counted, progress, reader_may_leave, say, say_json, warn
from tfproto.errors import without_secrets
from tfproto.formats import events, files, ops
from tfproto.formats.files import Kind, UsageError

app = typer.Typer(
    help="Open TensorFlow's files without TensorFlow. Exits with 0 if all is well, 1 for a fault, 2 for misuse.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        kernel = "with the compiled kernel" if formats.compiled else "pure Python, no kernel"
        say(f"tfproto {tfproto.__version__} ({kernel})")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _input(path: str) -> str:
    return "/dev/stdin" if path == "-" else path


def _reading(kind: str | None, type: str | None, ignore_unknown: bool, max_size: int) -> dict[str, Any]:
    return {
        "kind": kind,
        "message": message_class(type),
        "ignore_unknown": ignore_unknown,
        "max_size": max_size,
    }


def _identified(paths: list[str], how: dict[str, Any]) -> list[files.Found]:
    """Among several paths, as a shell's * gives them, markers and notes are passed over. Unknown data is not."""
    if len(paths) == 1:
        return [files.identify(_input(paths[0]), **how)]
    every = files.identify_all(map(_input, paths), **how)
    known = [found for found in every if found.kind or found.may_be_data]
    if not known:
        return every[:1]
    for found in every:
        if not (found.kind or found.may_be_data):
            warn(f"skipped {without_secrets(found.path)} ({found.note})")
    return known


@app.command()
def show(
    path: Paths,
    type: Type = None,
    kind: As = None,
    tags: Tags = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="List what each tensor is taken for, and why.")
    ] = False,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """Summarise checkpoints, models, records, snapshots and logs, or list a folder."""
    summaries, status = [], 0
    for found in _identified(path, _reading(kind, type, ignore_unknown, max_size)):
        try:
            with progress("Reading") as bar:
                summaries.append(files.describe(found, tags=tags, weights=weights, progress=bar))
        except (tfproto.Error, OSError) as error:
            failure = _failures.report(error)
            status = FAULT if status == FAULT else failure
            continue
        if not json:
            _show.write(summaries[-1], is_first=len(summaries) == 1)
    if json and summaries:
        say_json(summaries if len(path) > 1 else summaries[0])
    raise typer.Exit(status)


@app.command()
def cat(
    path: Path,
    name: Annotated[
        list[str] | None, typer.Argument(help="Tensors of a checkpoint or model; or else more paths.")
    ] = None,
    type: Type = None,
    kind: As = None,
    split: Split = None,
    tags: Tags = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print a log's scalars as CSV.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Write a log's images and audio as files.")
    ] = None,
    purged: Annotated[
        bool, typer.Option("--purged", help="With --csv or --out, keep steps that a restart purged.")
    ] = False,
    strict: Annotated[
        bool, typer.Option(help="With --no-strict, --csv and --out leave out odd values.")
    ] = True,
    force: Force = False,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, help="Stop after this many messages, rows or files.")
    ] = None,
    whole: Annotated[
        bool, typer.Option("--all", "--full", help="Print long values whole on a terminal.")
    ] = False,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """Print messages, tensors, or a log's scalars."""
    how, names = _reading(kind, type, ignore_unknown, max_size), name or []
    if (csv or out) and (json or names or split or (csv and out)):
        raise UsageError(
            "--csv and --out each go with one log, and not with --json, --split, a tensor's name or each other"
        )
    printer = _cat.Printer(json, is_short=sys.stdout.isatty() and not whole, ignore_unknown=ignore_unknown)
    with reader_may_leave():
        if out:
            written = files.write_media(
                _log_at(path, how, "--out"), out, limit=limit, force=force, purged=purged, strict=strict
            )
            warn(f"wrote {counted(len(written), 'file')} to {without_secrets(out)}")
        elif csv:
            logs = _log_at(path, how, "--csv").path
            _cat.write_csv(events.scalars(logs, purged=purged, strict=strict, max_size=max_size), limit)
        else:
            _print(printer, path, names, how, tags, limit, split)
        printer.finish()


def _log_at(path: str, how: dict[str, Any], flag: str) -> files.Found:
    found = files.identify(_input(path), **how)
    if found.kind is Kind.EVENTS:
        return found
    with suppress(FileNotFoundError):  # A training folder is taken for its checkpoint, but may have logs too.
        if found.path not in found.files:
            return files.identify(found.path, kind=Kind.EVENTS, max_size=found.max_size)
    raise UsageError(f"{flag} is for event logs, and this holds {found.kind}", path=found.path)


def _print(
    printer: _cat.Printer,
    path: str,
    names: list[str],
    how: dict[str, Any],
    tags: str | None,
    limit: int | None,
    split: str | None,
) -> None:
    first = files.identify_all([_input(path)], **how)[0]
    has_tensors = first.kind is not None and "npz" in files.targets(first.kind)
    if names and has_tensors and not split:
        for name in names:
            printer.tensor(*files.read_tensor(first, name, rows=limit, tags=tags))
        return
    try:
        every = _identified([first.path, *names], how) if names else [first]
    except FileNotFoundError as error:
        reason = f"a tensor's name is for checkpoints and models, and there is no file {error.filename}"
        raise UsageError(reason) from None
    is_one_message = len(every) == 1 and every[0].kind in (Kind.MODEL, Kind.MESSAGE)
    items = chain.from_iterable(files.read(found, split=split) for found in every)
    printer.items(islice(items, limit), not is_one_message)


@app.command()
def verify(
    paths: Paths,
    type: Type = None,
    kind: As = None,
    finite: Annotated[
        bool, typer.Option("--finite", help="Count a NaN or an infinity in the data as a fault.")
    ] = False,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """Read every byte and checksum, and list each fault and each file that was skipped."""
    verdicts, shards, status = [], [], 0
    done: dict[str, files.Verification] = {}  # Each of a checkpoint's files stands for all of it.

    def add(path: str, result: files.Verification) -> None:
        verdicts.append(_verdicts.of_verification(path, result))
        if not json:
            _verdicts.write_verification(verdicts[-1])

    for path in paths:
        if path in done:
            add(path, replace(done[path], found=[replace(done[path].found[0], path=path)]))
            continue
        with progress("Verifying") as bar:
            result = files.verify(
                _input(path), finite=finite, progress=bar, **_reading(kind, type, ignore_unknown, max_size)
            )
        # A file that was named, and not one that was met in a folder or pattern.
        named = next((found for found in result.found if found.files == (_input(path),) or path == "-"), None)
        if named and not (named.kind or named.faults) and (named.may_be_data or len(paths) == 1):
            try:
                files.read(replace(named, path=path, files=(path,)))
            except files.UnrecognisedError as error:
                status = _failures.report(error)
            continue
        if named and named.kind is Kind.RECORDS:
            shards.append(named.path)
        if [found.kind for found in result.found] == [Kind.CHECKPOINT] and path in result.found[0].files:
            done |= dict.fromkeys(result.checked, result)
        add(path, result)
    if len(paths) > 1:
        for gap in files.missing_shards(shards):
            add(gap.path or "", files.Verification([gap], [], [], {}, []))
    if json and verdicts:
        say_json(verdicts)
    if any(verdict["faults"] for verdict in verdicts):
        raise typer.Exit(FAULT)
    if not status and not any(verdict["files"] for verdict in verdicts):
        raise UsageError("nothing that tfproto recognises was found, so nothing was checked")
    raise typer.Exit(status)


@app.command()
def check(
    model: Path,
    op_file: Annotated[
        str | None,
        typer.Option("--ops", metavar="FILE", help="Check against the OpList of your own runtime."),
    ] = None,
    release: Annotated[
        str | None,
        typer.Option(
            "--tensorflow",
            metavar="RELEASE",
            help="Check against one release, such as 2.4. By default the newest.",
        ),
    ] = None,
    tags: Tags = None,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """Tell which TensorFlow releases have a model's ops, and what one runtime would refuse."""
    op_list: Any = None
    if op_file:
        listed = files.identify(_input(op_file), **_reading(Kind.MESSAGE, "OpList", ignore_unknown, max_size))
        op_list = next(files.read(listed))
        if not op_list.op:
            raise UsageError("it lists no ops", path=op_file)
    try:
        scope = ops.scope(op_list, release=release)
    except ValueError as error:
        raise UsageError("--ops and --tensorflow do not go together" if op_file else str(error)) from None
    found = files.identify(_input(model), **_reading(Kind.MODEL, None, ignore_unknown, max_size))
    graphs = [
        (each.tags, ops.check(each, op_list, release=release), ops.compatibility(each))
        for each in files.graphs(found, tags=tags)
    ]
    if json:
        say_json(_verdicts.of_check(without_secrets(model), graphs, scope))
    else:
        runtime = without_secrets(op_file or f"TensorFlow {release or ops.releases()[-1]}")
        _verdicts.write_check(without_secrets(model), graphs, scope, runtime)
    if any(problems for _, problems, _ in graphs):
        raise typer.Exit(FAULT)


@app.command()
def diff(
    first: Path,
    second: Path,
    type: Type = None,
    kind: As = None,
    weights: Weights = False,
    tags: Tags = None,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """List the tensors that differ between two checkpoints or models, or the fields between two messages."""
    found = [
        files.identify(_input(path), **_reading(kind, type, ignore_unknown, max_size))
        for path in (first, second)
    ]
    comparison = files.diff(found[0], found[1], weights=weights, tags=tags, only_fields=bool(type))
    _diff.write(comparison, json)
    if not comparison.same:
        raise typer.Exit(FAULT)


@app.command()
def convert(
    source: Path,
    destination: Annotated[
        str, typer.Argument(help="A file, or a checkpoint's prefix. - is standard output.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help=f"One of {', '.join(files.targets())}. By default the destination's name tells.",
        ),
    ] = None,
    type: Type = None,
    kind: As = None,
    split: Split = None,
    tags: Tags = None,
    weights: Weights = False,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Write a model as one self-contained graph.")
    ] = False,
    signature: Annotated[
        str | None, typer.Option(metavar="KEY", help="With --freeze: the signature, if not the default one.")
    ] = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="With --freeze: an output or node to keep, or NEW=NAME. May be repeated."
        ),
    ] = None,
    compression: Annotated[
        str | None, typer.Option(metavar="NAME", help="For TFRecord: none, gzip, zlib or snappy.")
    ] = None,
    flat: Annotated[
        bool, typer.Option("--flat", help="For Parquet: scalar columns and text, where the Examples allow.")
    ] = False,
    shards: Annotated[int | None, typer.Option(metavar="N", help="For TFRecord: write N files.")] = None,
    force: Force = False,
    strict: Annotated[
        bool, typer.Option(help="With --no-strict, leave out and name what cannot be carried over.")
    ] = True,
    ignore_unknown: IgnoreUnknown = False,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
) -> None:
    """Convert messages, records or tensors to another format."""
    if destination == "-" and sys.stdout.isatty() and to not in ("text", "json"):
        raise UsageError(
            "binary data is not written to a terminal; redirect it, or pass --to text or --to json"
        )
    with progress("Converting") as bar:
        written = files.convert(
            _input(source),
            "/dev/stdout" if destination == "-" else destination,
            to=to,
            compression=compression,
            flat=flat,
            split=split,
            shards=shards,
            weights=weights,
            freeze=freeze,
            signature=signature,
            outputs=_outputs(outputs) if outputs else None,
            force=force,
            strict=strict,
            tags=tags,
            progress=bar,
            **_reading(kind, type, ignore_unknown, max_size),
        )
    _verdicts.write_conversion(written)


def _outputs(given: list[str]) -> list[str] | dict[str, str]:
    """Return the values of --outputs as a list, or by their new names if any has the form NEW=NAME."""
    if not any("=" in each for each in given):
        return given
    return {each.partition("=")[0]: each.rpartition("=")[2] for each in given}
