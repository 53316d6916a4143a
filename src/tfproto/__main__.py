"""The `tfproto` command."""

import gc
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    # Importing makes many objects and no garbage, so looking for some as often as usual slows a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from tfproto.cli import run
    except ImportError as error:
        print(f"tfproto: {error}", file=sys.stderr)
        sys.exit(2)
    status = run()
    gc.freeze()  # Otherwise Python goes through every object again as it exits.
    sys.exit(status)


if __name__ == "__main__":
    main()
