"""The examples in the docs and docstrings run, and print what they show."""

import doctest
import importlib
import inspect
import itertools
import pkgutil
import re
import shlex
import shutil
from importlib import metadata
from pathlib import Path

import pytest

import tfproto
from tests import corpus
from tests.programs import run
from tfproto import cli, formats
from tfproto.codegen import __main__ as codegen

PAGES = [corpus.ROOT / "README.md", *sorted((corpus.ROOT / "docs").rglob("*.md"))]
S3_RECIPE = corpus.ROOT / "docs/recipes/s3.md"  # It needs a server, so test_object_stores.py runs it.
BLOCK = re.compile(r"^```(python|pycon|console|protobuf title=\S+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LIVE_IMPORT = re.compile(
    r"(import|from) (tensorflow|tensorboard|keras|torch|safetensors\.torch|ptars|grain|matplotlib)"
)
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def runs(page):
    """A page runs up to the first example that needs more than the test extra, and in full as a live test."""
    name = page.relative_to(corpus.ROOT).as_posix().removeprefix("docs/")
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    plain = list(itertools.takewhile(lambda block: not LIVE_IMPORT.search(block[1]), blocks))
    if plain:
        yield pytest.param(page, plain, id=name)
    if plain != blocks:
        yield pytest.param(page, blocks, id=f"{name}-live", marks=pytest.mark.live)


def starting_folder(page, tmp_path):
    """The tutorial and the recipes start in an empty folder. The other pages have the fixtures at hand."""
    if page.name == "tutorial.md" or page.parent.name == "recipes":
        return tmp_path
    shutil.copytree(corpus.FIXTURES, tmp_path / "tests/fixtures")
    return tmp_path if page.name == "README.md" else tmp_path / "tests/fixtures"


@pytest.mark.parametrize(
    ("page", "blocks"), [each for page in PAGES if page != S3_RECIPE for each in runs(page)]
)
def test_a_pages_examples(page, blocks, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(starting_folder(page, tmp_path))
    monkeypatch.syspath_prepend(Path.cwd())  # As in an interactive session.
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=OPTIONS).run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            run_commands(code, capsys)
        else:
            path = Path(language.partition("=")[2].strip('"'))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")


def run_commands(session, capsys):
    commands = {"tfproto": cli.run, "python -m tfproto.codegen": codegen.main}
    pattern = rf"^\$ ({'|'.join(commands)}) (.*)\n((?:[^$].*\n|\n)*)"
    for command, arguments, shown in re.findall(pattern, session, re.MULTILINE):
        capsys.readouterr()
        commands[command](shlex.split(arguments))
        printed = "".join(capsys.readouterr())
        assert doctest.OutputChecker().check_output(shown, printed, OPTIONS), printed
    importlib.invalidate_caches()  # The next example may import a module that a command wrote.


class WhereDefined(doctest.DocTestFinder):
    """A public class gives its package as its module, which would hide the examples of its methods."""

    def _from_module(self, module, value):
        if inspect.isclass(value):
            return bool(re.search(rf"^class {value.__name__}\b", inspect.getsource(module), re.MULTILINE))
        return super()._from_module(module, value)


def test_docstring_examples():
    found = (each.name for each in pkgutil.walk_packages(tfproto.__path__, "tfproto."))
    names = [name for name in found if not re.search(r"\.(pb|compat|_pyinstaller|_loops|__main__)\b", name)]
    runner = doctest.DocTestRunner(optionflags=OPTIONS)
    for module in map(importlib.import_module, ["tfproto", *names]):
        # A compiled module has no source. A run with TFPROTO_NO_KERNEL=1 covers it.
        if not module.__file__.endswith(".py"):
            continue
        for test in WhereDefined().find(module):
            runner.run(test)
    assert runner.tries > 20 and not runner.failures


def test_links_lead_somewhere():
    for page in [*PAGES, corpus.ROOT / "CONTRIBUTING.md", corpus.ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE) if anchor else [""]
            if page.parent.name == "reference" and anchor.startswith("tfproto."):
                continue  # A name in a docstring's page, which the build of the site checks.
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], page.name


def test_every_page_is_in_the_sites_navigation():
    listed = re.findall(r"[\w./-]+\.md$", (corpus.ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    written = [page.relative_to(corpus.ROOT / "docs").as_posix() for page in PAGES[1:]]
    assert sorted(listed) == sorted([*written, "changelog.md", "contributing.md"])


def test_the_reference_has_every_public_module_and_every_name_of_the_core():
    reference = corpus.ROOT / "docs/reference"
    for module in pkgutil.iter_modules(formats.__path__, "tfproto.formats."):
        assert "._" in module.name or (reference / f"{module.name}.md").exists()
    listed = re.findall(r"^ +- (\w+)$", (reference / "tfproto.md").read_text(), re.MULTILINE)
    assert set(tfproto._HAND_WRITTEN) <= {*listed, *tfproto.errors.__all__}


def test_the_page_of_errors_has_every_error_and_warning():
    page = (corpus.ROOT / "docs/errors.md").read_text(encoding="utf-8")
    for name in tfproto.errors.__all__:
        if re.fullmatch(r"\w+(Error|Warning)", name):
            assert f"## {name}\n" in page or f"| `{name}` |" in page, name


def test_the_quickstart(tmp_path):
    assert '{"name": "NoOp"}' in run(corpus.ROOT / "examples/quickstart.py", cwd=tmp_path).stdout


def test_the_readmes_examples_need_only_the_extras_that_it_names(tmp_path):
    def package(requirement):
        return re.match(r"[\w.-]+", requirement)[0].replace("-", "_")

    for_tests = {package(each) for each in metadata.requires("tfproto") if re.search("== .test.", each)}
    for_users = {package(each) for each in metadata.requires("tfproto") if re.search("== .all.", each)}
    for_users |= {package(each) for each in metadata.requires("typer")}  # Such as pydantic.
    absent = sorted({*for_tests, "tensorflow", "torch", "PIL"} - for_users)
    assert "pandas" in absent
    program = f"""
import doctest, re, shlex, sys
class Absent:
    def find_spec(name, *search):
        if name in {absent}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
readme = sys.stdin.read()
for language, code in re.findall(r"^```(\\w+)\\n(.*?)^```", readme, re.MULTILINE | re.DOTALL):
    for example in doctest.DocTestParser().get_examples(code):
        exec(example.source, globals())
    if language == "python":
        exec(code)
from tfproto import cli
print([cli.run(shlex.split(line)) for line in re.findall(r"^tfproto ((?:show|verify) .*)", readme, re.MULTILINE)])
"""
    shutil.copytree(corpus.FIXTURES, tmp_path / "tests/fixtures")
    assert run("-c", program, input=PAGES[0].read_text(), cwd=tmp_path).stdout.endswith("[0, 0]\n")
