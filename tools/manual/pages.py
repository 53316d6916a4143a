"""The written pages, with their links changed from the repository's layout to the site's.

A link in docs/ works in the repository, where it may lead out of docs/, as to an example program. The site
has nothing outside itself, so each such file becomes a page too.
"""

import posixpath
import re
from pathlib import Path

_PAGES_AT_THE_ROOT = {"CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[#)])")
"""The path of a Markdown link, unless it is a URL."""
_LANGUAGES = {".py": "python", ".proto": "protobuf", ".toml": "toml", ".ini": "ini"}


def gather(root: Path) -> dict[str, str]:
    """Return the text of each page, by its path in the site."""
    written = [path.relative_to(root).as_posix() for path in sorted(root.glob("docs/**/*.md"))]
    texts: dict[str, str] = {}
    for source in [*written, *_PAGES_AT_THE_ROOT]:
        text, linked = _with_site_links(root, source)
        texts[_page_of(source)] = text
        for path in linked:
            if _page_of(path).startswith("source/"):
                texts[_page_of(path)] = _listing(root, path)
    return texts


def link(page: str, target: str) -> str:
    """Return the relative path from one page of the site to another."""
    return posixpath.relpath(target, posixpath.dirname(page) or ".")


def _page_of(path: str) -> str:
    """Return the site's page for a path in the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    if path == "README.md":
        return "index.md"
    return _PAGES_AT_THE_ROOT.get(path, f"source/{path}.md")


def _with_site_links(root: Path, source: str) -> tuple[str, list[str]]:
    """Return the text of a page for the site, and the paths in the repository that it links to."""
    linked = []

    def rewrite(match: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(source), match[0]))
        if not (root / path).exists():
            return match[
                0
            ]  # It is code, as in `handlers[name](argument)`, or a dead link for Zensical to report.
        linked.append(path)
        return link(_page_of(source), _page_of(path))

    return _LINK.sub(rewrite, (root / source).read_text(encoding="utf-8")), linked


def _listing(root: Path, path: str) -> str:
    """Return a page that shows a file of the repository, or the source files in a folder."""
    lines = ["---", "search: {exclude: true}", "---", f"# `{path}`", ""]
    is_folder = (root / path).is_dir()
    files = (
        [each for each in sorted((root / path).iterdir()) if each.suffix in _LANGUAGES]
        if is_folder
        else [root / path]
    )
    for file in files:
        if is_folder:
            lines += [f"## `{file.name}`", ""]
        lines += [
            f"`````{_LANGUAGES.get(file.suffix, 'text')}",
            file.read_text(encoding="utf-8").rstrip(),
            "`````",
            "",
        ]
    return "\n".join(lines)
