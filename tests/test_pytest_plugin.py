"""pytest finds the plugin by its entry point, in a project that does not mention it."""

from tests.programs import run

TESTS = """
import sys

def test_nothing_is_imported():
    assert "_tfproto_pytest" in sys.modules
    assert not {"tfproto", "google.protobuf"} & set(sys.modules)

def test_other_values_before_the_import():
    assert [1, 2] == [1, 3]

def test_graphs():
    from tfproto import GraphDef
    a, b = (GraphDef(node=[{"name": str(n)} for n in range(500)]) for _ in "ab")
    b.node[250].attr["T"].type = 2
    assert a == b

def test_many():
    from tfproto import TensorProto
    assert TensorProto(int_val=range(5000)) == TensorProto()

def test_a_builder():
    from tfproto import OpDef
    assert OpDef() == OpDef.new_builder()

def test_no_message():
    from tfproto import OpDef
    assert OpDef(name="a") == 3
"""


def test_a_failed_comparison_shows_the_differences(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    output = run("-m", "pytest", "-vv", "--tb=short", "test_it.py", cwd=tmp_path, check=False).stdout
    assert "5 failed, 1 passed" in output, output
    assert "node[250].attr['T']: (absent) -> AttrValue(type='DT_DOUBLE')" in output
    assert "Differences (5,000)" in output and "int_val[99]" in output and "int_val[100]" not in output
    assert "never equals a tfproto.pb.tensorflow.OpDef.Builder" in output
    assert "At index 1 diff: 2 != 3" in output and "assert OpDef(name='a') == 3" in output


STAND_INS = """
import sys, types
from unittest import mock
import pytest

@pytest.mark.parametrize("stand_in", [mock.MagicMock(), types.ModuleType("tfproto"), None, 3])
def test_with_a_stand_in(monkeypatch, stand_in):
    monkeypatch.setitem(sys.modules, "tfproto", stand_in)
    with pytest.raises(AssertionError, match="At index 1 diff"):
        assert [1, 2] == [1, 3]

def test_with_a_diff_that_fails(monkeypatch):
    import tfproto
    monkeypatch.setattr(tfproto, "diff", mock.Mock(side_effect=RuntimeError))
    with pytest.raises(AssertionError, match="name='a'"):
        assert tfproto.OpDef(name="a") == tfproto.OpDef()
"""


def test_the_plugin_does_not_raise_where_tfproto_is_mocked(tmp_path):
    (tmp_path / "test_it.py").write_text(STAND_INS)
    assert "5 passed" in run("-m", "pytest", "test_it.py", cwd=tmp_path).stdout
