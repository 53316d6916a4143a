"""The command line of build_protos.py."""

import argparse
import sys
from pathlib import Path

from tfproto.codegen import BuildError, _generate, _schema
from tfproto_codegen import registry
from tfproto_codegen.lock import Lock
from tfproto_codegen.vendor import vendor


def main(root: Path, argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="build_protos.py", description="With no command, compile protos/ into src/tfproto/pb."
    )
    commands = parser.add_subparsers(dest="command")
    update = commands.add_parser("vendor", help="update protos/, report what changed, and compile")
    update.add_argument(
        "--tensorflow", metavar="SOURCE", help="a version of tensorflow-cpu, a wheel or a folder"
    )
    update.add_argument("--serving", metavar="SOURCE", help="the same, for tensorflow-serving-api")
    update.add_argument(
        "paths", nargs="*", metavar="PATH", help="a wheel, or a folder of .proto files to add"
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
            given = [("tensorflow-cpu", args.tensorflow), ("tensorflow-serving-api", args.serving)]
            given += [("tensorflow-cpu", path) for path in args.paths]
            if not (sources := [(name, source) for name, source in given if source]):
                update.error("name a version, a wheel or a folder")
            print("\n".join(vendor(root, sources)) or "No message, field or enum value changed.")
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
