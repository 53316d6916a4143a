"""Gather the manual's pages in build/manual/, and have Zensical turn them into site/."""

import shutil
import subprocess
import sys
from pathlib import Path

from tools.manual import command, messages, pages

ROOT = Path(__file__).resolve().parents[2]
STAGED = ROOT / "build/manual"
"""The `docs_dir` of mkdocs.yml."""


def main() -> int:
    texts = pages.gather(ROOT)
    texts["reference/command.md"] += command.reference()
    texts[messages.INDEX] += messages.index()
    texts |= messages.pages()

    shutil.rmtree(STAGED, ignore_errors=True)
    shutil.copytree(ROOT / "docs", STAGED)
    for name, text in texts.items():
        (STAGED / name).parent.mkdir(parents=True, exist_ok=True)
        (STAGED / name).write_text(text, encoding="utf-8")
    return subprocess.run(
        [sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=ROOT
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
