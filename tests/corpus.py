"""Files that TensorFlow wrote, with what it reads from them.

tests/fixtures is always used. A larger corpus of the same layout is used when TFPROTO_SHARED names
a folder that holds `corpus/`.
"""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
SHARED = Path(os.environ["TFPROTO_SHARED"]).resolve() if os.environ.get("TFPROTO_SHARED") else None

needs_shared = pytest.mark.skipif(SHARED is None, reason="TFPROTO_SHARED is not set")


def expected(kind, root=FIXTURES):
    return json.loads((root / kind / "expected.json").read_text())


def each(kind, keep=lambda entry: True):
    """Run a test for each `path` of a kind, with what is `expected` of it."""
    roots = [("fixtures", FIXTURES, [])] + (
        [("shared", SHARED / "corpus", [pytest.mark.shared])] if SHARED else []
    )
    cases = [
        pytest.param(root / kind / name, entry, id=f"{label}/{name}", marks=marks)
        for label, root, marks in roots
        for name, entry in expected(kind, root).items()
        if keep(entry)
    ]
    return pytest.mark.parametrize(("path", "expected"), cases)
