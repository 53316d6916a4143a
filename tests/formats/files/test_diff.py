"""`files.diff` compares whatever two files hold, in bounded memory."""

import tracemalloc

import numpy as np
import pytest

import tfproto
from tests import corpus
from tfproto.formats import checkpoints, files


@pytest.mark.parametrize("name", ["b.ckpt", "b.safetensors", "b.npz"])
@pytest.mark.parametrize("weights", [False, True])
def test_a_large_tensor_is_compared_a_few_megabytes_at_a_time(name, weights):
    values = np.zeros(1 << 23, "f4")
    checkpoints.save("a.ckpt", {"w": values})
    values[-1] = 3
    checkpoints.save(name, {"w": values})
    tracemalloc.start()
    try:
        comparison = files.diff("a.ckpt", name, weights=weights)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes * 0.7
    finally:
        tracemalloc.stop()
    assert [(each.name, each.max_abs) for each in comparison.tensors] == [("w", 3)]
    assert (comparison.tensor_count, comparison.fields, comparison.same) == (1, None, False)


def test_a_changed_constant_is_a_tensor_unless_only_fields_are_asked_for():
    old = corpus.FIXTURES / "weights/tf1_frozen.pb"
    graph = tfproto.load(old, tfproto.GraphDef)
    (kernel,) = (node for node in graph.node if node.name == "out/kernel")
    kernel.attr["value"].tensor.tensor_content = bytes(12)
    tfproto.save(graph, "new.pb")
    both, as_messages = files.diff(old, "new.pb"), files.diff(old, "new.pb", only_fields=True)
    assert ([each.name for each in both.tensors], both.fields) == (["out/kernel"], [])
    assert (as_messages.tensors, as_messages.tensor_count, len(as_messages.fields)) == ([], None, 1)


def test_an_item_that_cannot_be_read_is_not_taken_for_equal():
    np.savez("a.npz", w=np.ones(1), pickled=np.array([{}]))
    with pytest.raises(tfproto.UnsupportedError, match="'pickled' cannot be compared"):
        files.diff("a.npz", "a.npz")
