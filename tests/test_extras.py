"""Whatever needs a missing package names the extra that has it."""

import pkgutil

import pytest

import tfproto.formats
from tests.corpus import FIXTURES
from tests.programs import run

FORMATS = ["numpy", "ml_dtypes", "fastcrc", "cramjam", "zlib_ng"]
MODULES = {
    "tfproto.serving": "serving",
    "tfproto.cli": "cli",
    **{
        f"tfproto.formats.{each.name}": "formats"
        for each in pkgutil.iter_modules(tfproto.formats.__path__)
        if not each.name.startswith("_")
    },
}


def without(packages, program, **options):
    return run("-c", f"import sys\nsys.modules.update(dict.fromkeys({packages}))\n{program}", **options)


@pytest.mark.parametrize("package", FORMATS)
def test_every_module_names_its_extra(package):
    program = f"""
for module in {list(MODULES)}:
    try:
        __import__(module)
    except ImportError as error:
        print(str(error).split()[-1])
"""
    assert without([package], program).stdout.split() == [f"tfproto[{extra}]" for extra in MODULES.values()]


COMMAND = "from tfproto.__main__ import main; sys.argv[1:] = {}; main()"
CODEGEN = (
    "import runpy; sys.argv[1:] = ['a.proto', '--out=.']; runpy.run_module('tfproto.codegen', {}, '__main__')"
)


@pytest.mark.parametrize(
    ("package", "program", "extra"),
    [
        ("fsspec", "import tfproto; tfproto.load('memory://a.pb', tfproto.OpDef)", "formats"),
        ("grpc", "import tfproto; tfproto.add_PredictionServiceServicer_to_server(None, None)", "serving"),
        ("pyarrow", "from tfproto.formats import examples; examples.read_arrow(RECORDS, {})", "arrow"),
        ("pyarrow", COMMAND.format("['convert', RECORDS, 'a.parquet']"), "arrow"),
        ("dask", "from tfproto.formats import examples; examples.read_dask(RECORDS)", "dask"),
        ("typer", COMMAND.format(["--help"]), "cli"),
        ("rich", COMMAND.format(["--help"]), "cli"),
        ("grpc_tools", CODEGEN, "codegen"),
    ],
)
def test_a_call_names_its_extra(package, program, extra, tmp_path):
    program = f"RECORDS = {str(FIXTURES / 'records/examples.tfrecord')!r}\n{program}"
    result = without([package], program, check=False, cwd=tmp_path)
    assert result.returncode and f"install tfproto[{extra}]" in result.stderr
