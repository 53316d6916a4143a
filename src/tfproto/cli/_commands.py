"""The commands. Each parses its arguments, calls the library, and has the result printed.

Each imports the library only when it runs, so that `--help` need not load NumPy and every format.
"""

import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import tfproto
from tfproto.cli import _failures
from tfproto.cli._failures import FAULT
from tfproto.cli._options import (
    DEFAULT_MAX_SIZE,
    TARGETS,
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
)
from tfproto.cli._terminal import counted, progress, reader_may_leave, say, say_json, warn
from tfproto.errors import UsageError, without_secrets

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
        from tfproto import formats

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
    from tfproto.cli import _inputs, _show
    from tfproto.formats import files

    summaries, status = [], 0
    for found in _inputs.identified(path, _inputs.options(kind, type, ignore_unknown, max_size)):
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
    from tfproto.cli import _cat, _inputs
    from tfproto.formats import events, files

    how, names = _inputs.options(kind, type, ignore_unknown, max_size), name or []
    if (csv or out) and (json or names or split or (csv and out)):
        raise UsageError(
            "--csv and --out each go with one log, and not with --json, --split, a tensor's name or each other"
        )
    printer = _cat.Printer(json, is_short=sys.stdout.isatty() and not whole, ignore_unknown=ignore_unknown)
    with reader_may_leave():
        if out:
            written = files.write_media(
                _inputs.log_at(path, how, "--out"),
                out,
                limit=limit,
                force=force,
                purged=purged,
                strict=strict,
            )
            warn(f"wrote {counted(len(written), 'file')} to {out}")
        elif csv:
            logs = _inputs.log_at(path, how, "--csv").path
            _cat.write_csv(events.scalars(logs, purged=purged, strict=strict, max_size=max_size), limit)
        else:
            _inputs.print_contents(printer, path, names, how, tags, limit, split)
        printer.finish()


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
    from tfproto.cli import _inputs, _verdicts
    from tfproto.formats import files

    how = _inputs.options(kind, type, ignore_unknown, max_size)
    verdicts, status = [], 0
    with progress("Verifying") as bar:
        for result in files.verify_all(map(_inputs.place, paths), finite=finite, progress=bar, **how):
            with bar.paused() if bar else nullcontext():
                if result.unrecognised:
                    status = _failures.report(result.unrecognised)
                    continue
                verdicts.append(_verdicts.of_verification(result))
                if not json:
                    _verdicts.write_verification(verdicts[-1])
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
    from tfproto.cli import _inputs, _verdicts
    from tfproto.formats import files, ops

    op_list: Any = None
    if op_file:
        listed = files.identify(
            _inputs.place(op_file), **_inputs.options(files.Kind.MESSAGE, "OpList", ignore_unknown, max_size)
        )
        op_list = next(files.read(listed))
        if not op_list.op:
            raise UsageError("it lists no ops", path=op_file)
    try:
        scope = ops.scope(op_list, release=release)
    except ValueError as error:
        raise UsageError("--ops and --tensorflow do not go together" if op_file else str(error)) from None
    found = files.identify(
        _inputs.place(model), **_inputs.options(files.Kind.MODEL, None, ignore_unknown, max_size)
    )
    graphs = [
        (each.tags, ops.check(each, op_list, release=release), ops.compatibility(each))
        for each in files.graphs(found, tags=tags)
    ]
    name = without_secrets(model)
    if json:
        say_json(_verdicts.of_check(name, graphs, scope))
    else:
        runtime = without_secrets(op_file or f"TensorFlow {release or ops.releases()[-1]}")
        _verdicts.write_check(name, graphs, scope, runtime)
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
    from tfproto.cli import _diff, _inputs
    from tfproto.formats import files

    found = [
        files.identify(_inputs.place(path), **_inputs.options(kind, type, ignore_unknown, max_size))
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
            help=f"One of {', '.join(TARGETS)}. By default the destination's name tells.",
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
    from tfproto.cli import _inputs, _verdicts
    from tfproto.formats import files

    if destination == "-" and sys.stdout.isatty() and to not in ("text", "json", "jsonl"):
        raise UsageError(
            "binary data is not written to a terminal; redirect it, or pass --to text, json or jsonl"
        )
    with progress("Converting") as bar:
        written = files.convert(
            _inputs.place(source),
            files.STDOUT if destination == "-" else destination,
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
            **_inputs.options(kind, type, ignore_unknown, max_size),
        )
    _verdicts.write_conversion(written)


def _outputs(given: list[str]) -> list[str] | dict[str, str]:
    """Return the values of --outputs as a list, or by their new names if any has the form NEW=NAME."""
    if not any("=" in each for each in given):
        return given
    return {each.partition("=")[0]: each.rpartition("=")[2] for each in given}
