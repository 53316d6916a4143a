"""The second names that `tfproto.compat` has for upstream's modules."""

import importlib
import pkgutil

import pytest

import tfproto


@pytest.mark.parametrize(
    ("module", "name", "ours"),
    [
        ("xla.xla_data_pb2", "ShapeProto", "xla.ShapeProto"),
        ("tensorflow.compiler.xla.xla_data_pb2", "ShapeProto", "xla.ShapeProto"),
        ("tsl.profiler.protobuf.xplane_pb2", "XSpace", "tensorflow.profiler.XSpace"),
        ("tensorflow.core.profiler.protobuf.xplane_pb2", "XSpace", "tensorflow.profiler.XSpace"),
        ("tensorboard.compat.proto.event_pb2", "Event", "tensorflow.Event"),
    ],
)
def test_a_module_answers_under_each_of_its_names(module, name, ours):
    assert getattr(importlib.import_module(f"tfproto.compat.{module}"), name) is tfproto.find_message(ours)


def test_the_debug_service_is_where_the_debugger_has_it():
    from tfproto.compat.tensorflow.python.debug.lib import debug_service_pb2_grpc

    assert debug_service_pb2_grpc.EventListenerStub is tfproto.EventListenerStub


@pytest.mark.live
def test_each_of_tensorboards_copies_is_there_with_its_names():
    from tensorboard.compat import proto

    names = [f"{proto.__name__}.{each.name}" for each in pkgutil.iter_modules(proto.__path__)]
    assert len(names) > 30
    for name in names:
        theirs = importlib.import_module(name).DESCRIPTOR
        ours = importlib.import_module(f"tfproto.compat.{name}")
        assert {*theirs.message_types_by_name, *theirs.enum_types_by_name} <= set(vars(ours)), name
