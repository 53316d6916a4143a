"""A format is one module and two lines. This adds one to a copy of the package, as a contributor would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

import tfproto

MODULE = """
import json

import numpy as np

from tfproto._io import _files
from tfproto.errors import DecodeError
from tfproto.formats._protocol._format import Format, Writer
from tfproto.formats._protocol._tensor_formats import writable_tensors
from tfproto.formats._protocol._tensor_sets import TensorSet


def write(tensors, target, job):
    names = writable_tensors(tensors, job, "toy", lambda name, info: None if info.dtype == "int64" else info.dtype)
    with _files.writing(target) as file:
        file.write(b"TOY\\0" + json.dumps({name: tensors[name].tolist() for name in names}).encode())
    return len(names)


class ToyFormat(Format):
    kind = "toy"
    reads = ("tensors",)
    writers = (Writer("toy", "tensors", write, "list"),)

    def locate(self, file):
        return file.claim(self.kind) if file.head.startswith(b"TOY\\0") else None

    def tensors(self, found, job):
        with _files.reading(found.path) as file:
            try:
                return TensorSet({name: np.array(values) for name, values in json.loads(file.read()[4:]).items()})
            except ValueError:
                raise DecodeError("a broken toy") from None

    def describe(self, found, job):
        return {"lists": len(self.tensors(found, job))}

    def verify(self, found, checking):
        self.tensors(found, None)
"""
LINE = '    __import__("tfproto.formats._toy", fromlist=["_"]).ToyFormat(),\n'
ROW = '    "toy": FileFormat("a toy", ("toy",)),\n'


def test_one_module_and_two_lines_add_a_format(tmp_path):
    package = Path(shutil.copytree(Path(tfproto.__file__).parent, tmp_path / "copy/tfproto"))
    (package / "formats/_toy.py").write_text(MODULE)
    the_list, start = package / "formats/files/_formats.py", "FORMATS: list[Format] = [\n"
    the_list.write_text(the_list.read_text().replace(start, start + LINE))
    the_table, start = package / "_io/_names.py", "FORMATS = {\n"
    the_table.write_text(the_table.read_text().replace(start, start + ROW))

    def python(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    os.mkdir("data")
    Path("data/a").write_bytes(b'TOY\0{"x": [1, 2]}')
    Path("data/b").write_bytes(b'TOY\0{"x": [1')
    safetensors.numpy.save_file({"y": np.arange(3), "z": np.ones(1)}, "in.safetensors")
    program = """
from tfproto.formats import files
print(files.identify("data/a").kind is files.Kind.TOY, [str(found.kind) for found in files.walk("data")])
print(files.convert("data/a", "out.safetensors").count)
"""
    assert python("-c", program) == "True ['toy', 'toy']\n1\n"
    assert safetensors.numpy.load_file("out.safetensors")["x"].tolist() == [1, 2]
    assert python("-m", "tfproto", "show", "data/a").split() == ["data/a:", "toy", "lists", "1"]
    assert "data/b: a broken toy" in python("-m", "tfproto", "verify", "data", status=1)
    convert = ["-m", "tfproto", "convert", "in.safetensors", "out.toy"]
    assert "toy cannot hold float64" in python(*convert, status=2)
    assert "wrote 1 list" in python(*convert, "--no-strict")
    assert json.loads(Path("out.toy").read_bytes()[4:]) == {"y": [0, 1, 2]}
