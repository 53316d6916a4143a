"""The command line of build_protos.py."""

import argparse
import sys
from pathlib import Path

from tfproto.codegen import BuildError, _generate, _schema
from tools import registry
from tools.lock import Lock
from tools.vendor import vendor
from tools.wheels import PROJECTS


def main(root: Path, argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="build_protos.py", description="With no command, compile protos/ into src/tfproto/pb."
    )
    commands = parser.add_subparsers(dest="command")
    update = commands.add_parser("vendor", help="update protos/, report what changed, and compile")
    for key, project in PROJECTS.items():
        text = f"a version of {project.distribution} or of a nightly, its wheel, or a folder"
        update.add_argument(f"--{key}", metavar="SOURCE", help=text)
    update.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="any project's wheel, a folder of .proto files, or protos itself",
    )
    commands.add_parser("check", help="fail if protos/ differs from its lock or the generated code is stale")
    registry.add_arguments(commands.add_parser("ops", help="collect the op lists of TensorFlow releases"))
    args = parser.parse_args(argv)

    try:
        if args.command == "check":
            return _check(root)
        if args.command == "ops":
            print(registry.run(root, args))
            return 0
        if args.command == "vendor":
            sources = [(key, getattr(args, key)) for key in PROJECTS if getattr(args, key)]
            if not sources and not args.paths:
                update.error("name a version, a wheel or a folder")
            report = vendor(root, [*sources, *((None, path) for path in args.paths)])
            if all(line.startswith("left out ") for line in report):
                report.insert(0, "No message, field or enum value changed.")
            print("\n".join(report))
        files = [file for file in _generate.build(root).files if (root / "protos" / file.name).exists()]
        count = sum(not message.options.map_entry for file in files for _, message in _schema.messages(file))
        print(f"Generated {count} messages from {len(files)} files.")
        return 0
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _check(root: Path) -> int:
    faults = Lock.read(root / "protos").differences(root / "protos")
    if faults:
        faults.append("To accept these edits, run: python build_protos.py vendor protos")
    elif faults := [f"{name} is stale" for name in _generate.stale(root)]:
        faults.append("To regenerate, run: python build_protos.py")
    print("\n".join(faults) or "protos/ matches its lock, and the generated code is current.")
    return 1 if faults else 0
