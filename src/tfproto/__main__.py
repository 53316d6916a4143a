"""The `tfproto` command."""

import sys


def main() -> None:
    try:
        from tfproto.cli import run
    except ImportError as error:
        print(f"tfproto: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(run())


if __name__ == "__main__":
    main()
