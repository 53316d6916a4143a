"""The `tfproto` command."""

import gc
import os
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    # Importing makes many objects and no garbage, so looking for some as often as usual slows a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # No command multiplies matrices, and starting OpenBLAS's threads takes as long as the rest of importing NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
