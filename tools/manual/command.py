"""The reference of the commands, which is their own help."""

import os
import re
import subprocess
import sys


def reference() -> str:
    overview = _help("tfproto")
    helps = {"tfproto": overview}
    for name in re.findall(r"^  (\w+)", overview.partition("Commands:")[2], re.MULTILINE):
        helps[f"tfproto {name}"] = _help("tfproto", name)
    helps["python -m tfproto.codegen"] = _help("tfproto.codegen")
    return "".join(f"\n## {title}\n\n```text\n{text}```\n" for title, text in helps.items())


def _help(*arguments: str) -> str:
    command = [sys.executable, "-m", *arguments, "--help"]
    return subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "80"})
