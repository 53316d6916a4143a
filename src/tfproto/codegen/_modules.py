"""Generate modules for a user's own schemas."""

import os
from pathlib import Path

from google import protobuf
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tfproto
from tfproto import _pool
from tfproto.codegen import BuildError, _editions, _names, _protoc
from tfproto.codegen._inputs import MARK, Inputs, is_shipped, was_generated
from tfproto.codegen._names import Symbol
from tfproto.codegen._protoc import Compiled
from tfproto.codegen._stubs import StubWriter

# No comment has text of the user's, not even a path: Python and its tools take orders from comments, as in `coding=`.
_HEADER = [f"{MARK}. Do not edit.", "# flake8: noqa", "# fmt: off"]


def compile_inputs(inputs: Inputs) -> Compiled:
    """Compile the wanted files and their imports, and refuse what could not be loaded beside tfproto's files."""
    compiled = _protoc.compile_files(
        [str(path) for path, name in inputs.sources.items() if name in inputs.wanted],
        # Ours come first, so that a project's own copy of TensorFlow's files is not compiled a second time.
        [tfproto.get_include(), *map(str, inputs.folders)],
        descriptors=list(inputs.descriptors.values()),
        descriptor_names=sorted(inputs.wanted & inputs.descriptors.keys()),
    )
    _check_protobuf_loads(compiled)
    for file in compiled.files:
        if is_shipped(file.name):
            continue
        if not file.name.isascii():
            raise BuildError(f"{file.name}: protobuf cannot find a file whose path is not ASCII. Rename it")
        if twins := _pool.shipped_twins(file):
            name, shipped = next(iter(twins.items()))
            raise BuildError(
                f"{file.name}: tfproto already has {name}. Import {shipped} in place of this copy"
            )
    return compiled


def generate(compiled: Compiled, wanted: set[str], out: Path, package: str = "") -> dict[Path, bytes]:
    """Return the modules and stubs for the files named in `wanted`, by their paths. Nothing is written."""
    if package and not _names.declarable(package):
        raise BuildError(f"{package!r} is not the name of a Python package, such as myapp.gen")
    if package and not Path(os.path.abspath(out)).match(package.replace(".", "/")):
        out = out.joinpath(*package.split("."))

    modules = _modules_by_file(compiled, wanted, out, package)
    files = [file for file in compiled.files if file.name in wanted]
    pool = compiled.pool()
    docs = compiled.docs([file for file in compiled.files if not is_shipped(file.name)])
    texts: dict[Path, bytes] = {}
    for file in files:
        types = _names.symbols([file], services=False)
        services = _names.symbols([file], types=False)
        passed_on = _passed_on(compiled, file, {symbol.name for symbol in types})
        declared = [
            "DESCRIPTOR: _descriptor.FileDescriptor",
            *(_re_export(each, modules) for each in passed_on),
        ]
        parts = {
            ".py": [*_definition(compiled, file, modules, package), *map(_assignment, [*passed_on, *types])],
            ".pyi": StubWriter(pool, docs, modules.get).module(types, declared),
            "_grpc.py": [*_imports([modules[file.name]]), *map(_assignment, services)],
            "_grpc.pyi": StubWriter(pool, docs, modules.get).module(services, []),
        }
        for ending, lines in parts.items():
            path = _path(out, file.name, ending)
            if path in texts:
                raise BuildError(f"{file.name} and another of the files would both be compiled to {path}")
            texts[path] = "\n".join([*_HEADER, *lines, ""]).encode()
    return texts


def _modules_by_file(compiled: Compiled, wanted: set[str], out: Path, package: str) -> dict[str, str]:
    """Return the module of each file that has one. Any other file is embedded in the modules that need it."""
    modules = {}
    for file in compiled.files:
        if is_shipped(file.name):
            modules[file.name] = _pool.package_module(file.package)
        elif file.name in wanted or was_generated(_path(out, file.name, ".py")):
            module = modules[file.name] = _names.module_name(file.name, package)
            if "" in module.split("."):
                raise BuildError(f"{file.name}: Python cannot import {module}. Rename it without the dot")
    return modules


def _check_protobuf_loads(compiled: Compiled) -> None:
    """Stubs are written from loaded files, so an edition needs as new a protobuf here as in its module."""
    installed = tuple(map(int, protobuf.__version__.split(".")[:2]))
    if compiled.editions and installed < _editions.OLDEST_PROTOBUF:
        reason = next(iter(compiled.editions.values()))
        raise BuildError(f"protobuf {protobuf.__version__} is too old: {_needs_newer_protobuf(reason)}")


def _needs_newer_protobuf(reason: str) -> str:
    version = ".".join(map(str, _editions.OLDEST_PROTOBUF))
    return f"this schema needs protobuf {version} or newer, because {reason}. Run: pip install 'protobuf>={version}'"


def _protobuf_version_check(compiled: Compiled, files: list[FileDescriptorProto]) -> list[str]:
    """Return the lines that refuse an old protobuf, if one of the files that a module loads is an edition."""
    reasons = [compiled.editions[file.name] for file in files if file.name in compiled.editions]
    if not reasons:
        return []
    explanation = _needs_newer_protobuf(reasons[-1])
    return [
        "from google.protobuf import __version__ as _protobuf_version",
        f"if tuple(map(int, _protobuf_version.split('.')[:2])) < {_editions.OLDEST_PROTOBUF}:",
        "    raise ImportError(",
        "        f'{__name__} cannot load on protobuf {_protobuf_version}: '",
        f"        {explanation!r},",
        "        name=__name__,",
        "    )",
    ]


def _path(out: Path, file_name: str, ending: str) -> Path:
    *folders, module = _names.module_name(file_name).split(".")
    return out.joinpath(*folders, module + ending)


def _passed_on(compiled: Compiled, file: FileDescriptorProto, own: set[str]) -> list[Symbol]:
    """Return the names that a file has through `import public`."""
    symbols = _names.symbols(compiled.imports(file, public=True), services=False)
    by_name = {each.name: each for each in symbols}
    return [each for name, each in by_name.items() if name not in own and _names.declarable(name)]


def _re_export(symbol: Symbol, modules: dict[str, str]) -> str:
    module = modules.get(symbol.file)
    if module and _names.declarable(module):
        return f"from {module} import {symbol.name} as {symbol.name}"
    return f"{symbol.name}: _t.Any"


def _imports(modules: list[str]) -> list[str]:
    lines = ["from tfproto import runtime_v1 as _runtime"]
    for module in modules:
        lines.append(f"import {module} as _" if _names.declarable(module) else f"__import__({module!r})")
    return lines


def _definition(
    compiled: Compiled, file: FileDescriptorProto, modules: dict[str, str], package: str
) -> list[str]:
    imported, embedded = [], []
    for each in compiled.imports(file):
        if is_shipped(each.name):
            continue
        # Under `google`, a module of the same name may well be installed, with its classes in another pool.
        if each.name in modules and not modules[each.name].startswith("google."):
            imported.append(modules[each.name])
        else:
            embedded.append(each)
    return [
        *_protobuf_version_check(compiled, [*embedded, file]),
        *_imports(imported),
        "",
        "_FILES = {",
        *(
            f"    {each.name!r}: ({_names.module_name(each.name, package)!r}, {each.SerializeToString()!r}),"
            for each in [*embedded, file]
        ),
        "}",
        "_COMMENTS = {",
        *(f"    {name!r}: {text!r}," for name, text in compiled.docs([file]).items()),
        "}",
        "",
        "DESCRIPTOR = _runtime.define(__name__, _FILES, _COMMENTS)",
    ]


def _assignment(symbol: Symbol) -> str:
    target = symbol.name if _names.declarable(symbol.name) else f"globals()[{symbol.name!r}]"
    return f"{target} = _runtime.{symbol.function}({', '.join(map(repr, symbol.arguments))})"
