"""The `tfproto` command."""

import gc
import sys


def main() -> None:
    gc.disable()  # Importing makes no garbage, but looking for some takes a tenth of a short run.
    try:
        from tfproto.cli import run
    except ImportError as error:
        print(f"tfproto: {error}", file=sys.stderr)
        sys.exit(2)
    gc.freeze()
    gc.enable()
    sys.exit(run())


if __name__ == "__main__":
    main()
