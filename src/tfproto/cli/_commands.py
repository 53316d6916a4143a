"""The arguments of each command, and the exit status of each kind of failure."""

import functools
import io
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

import typer

import tfproto
from tfproto.cli import _cat, _convert, _show, _verify
from tfproto.cli._convert import Target
from tfproto.cli._kinds import Kind, Source, recognise
from tfproto.cli._terminal import counted, reader_may_leave, say, say_json, say_wrapped, warn
from tfproto.formats import ops

FAULT, USAGE = 1, 2

app = typer.Typer(
    help="Open TensorFlow's files without TensorFlow. Exits with 0 if all is well, 1 for a fault, 2 for misuse.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Path = Annotated[str, typer.Argument(help="A file, folder, checkpoint prefix, pattern or URL.")]
Type = Annotated[
    str | None,
    typer.Option("--type", metavar="MESSAGE", help="The message in a bare protobuf file, such as OpDef."),
]
As = Annotated[
    Kind | None,
    typer.Option(
        "--as", metavar="KIND", help=f"What the path holds: {', '.join(kind.value for kind in Kind)}."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Tags = Annotated[str | None, typer.Option(metavar="A,B", help="One tag set of a SavedModel.")]
IgnoreUnknown = Annotated[
    bool, typer.Option("--ignore-unknown", help="Skip text and JSON fields that the schema lacks.")
]


@app.command()
def show(
    path: Path,
    type: Type = None,
    kind: As = None,
    tags: Tags = None,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Summarise a checkpoint, model, record file, snapshot or log."""
    _show.show(recognise(path, type, kind, ignore_unknown), json, tags)


@app.command()
def cat(
    path: Path,
    name: Annotated[str | None, typer.Argument(help="A tensor of a checkpoint or model.")] = None,
    type: Type = None,
    kind: As = None,
    tags: Tags = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print a log's scalars as CSV.")] = False,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, help="Stop after this many messages or rows.")
    ] = None,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Print messages, one tensor, or a log's scalars."""
    if csv and (json or name):
        raise ValueError("--csv goes with neither --json nor a tensor's name")
    source = recognise(path, type, kind, ignore_unknown)
    with reader_may_leave():
        if name is not None:
            _cat.tensor(source, name, json, limit, tags)
        elif csv:
            _cat.scalars(source, limit)
        else:
            _cat.messages(source, json, limit)


@app.command()
def verify(
    paths: list[str],
    type: Type = None,
    kind: As = None,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Read every byte and checksum, and list each fault."""
    if not _verify.verify(
        paths, lambda path: recognise(path, type, kind, ignore_unknown), json, kind is None
    ):
        raise typer.Exit(FAULT)


@app.command()
def check(
    model: Path,
    op_file: Annotated[
        str | None,
        typer.Option(
            "--ops",
            metavar="FILE",
            help="The OpList of a runtime. By default, that of the pinned TensorFlow.",
        ),
    ] = None,
    tags: Tags = None,
    json: Json = False,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Tell whether a runtime has the ops and attrs that a model needs."""
    op_list = recognise(op_file, "OpList", Kind.MESSAGE, ignore_unknown).message() if op_file else None
    if op_list is not None and not op_list.op:
        raise ValueError(f"{op_file} lists no ops")
    found = Source(model, Kind.MODEL, ignore_unknown=ignore_unknown).models(tags)
    results = [(each.tags, ops.check(each, op_list)) for each in found]
    ok = not any(problems for _, problems in results)
    if json:
        say_json(
            {
                "path": model,
                "ok": ok,
                "problems": [asdict(p) | {"tags": its} for its, problems in results for p in problems],
            }
        )
    for its, problems in [] if json else results:
        mendable = sum(problem.mendable for problem in problems)
        verdict = (
            counted(len(problems), "problem") + f", {mendable:,} mendable" * bool(mendable)
            if problems
            else "ok"
        )
        say(f"{model} ({','.join(its)}): {verdict}" if len(results) > 1 else f"{model}: {verdict}")
        for problem in problems:
            say(f"  {problem.node}" + f" in {problem.function}" * bool(problem.function))
            say_wrapped(problem.message, "    ")
    if not ok:
        raise typer.Exit(FAULT)


@app.command()
def convert(
    source: Path,
    destination: Annotated[str, typer.Argument(help="A file, or a checkpoint's prefix.")],
    to: Annotated[
        Target | None,
        typer.Option(
            metavar="FORMAT",
            help=f"One of {', '.join(each.value for each in Target)}. By default the destination's name tells.",
        ),
    ] = None,
    type: Type = None,
    kind: As = None,
    compression: Annotated[
        str | None, typer.Option(metavar="NAME", help="For TFRecord: none, gzip, zlib or snappy.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the destination.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if anything cannot be carried over.")
    ] = False,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Convert messages, streams or tensors to another format."""
    _convert.convert(
        recognise(source, type, kind, ignore_unknown), destination, to, compression, force, strict
    )


def run(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn_once()
            app(arguments, prog_name="tfproto")
    except SystemExit as exit:
        status = int(exit.code or 0)
    except (tfproto.Error, OSError, ValueError, KeyError, TypeError, ImportError) as error:
        warn(_verify.describe(error))
        wrong_path = isinstance(error, (FileNotFoundError, IsADirectoryError))
        status = FAULT if isinstance(error, (tfproto.Error, OSError)) and not wrong_path else USAGE
    with reader_may_leave():
        sys.stdout.flush()
    return status


def _warn_once() -> Callable[..., None]:
    say_once = functools.cache(warn)
    return lambda message, *place: say_once(f"warning: {message}")
