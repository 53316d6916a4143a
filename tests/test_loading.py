"""Schemas load on first use, by whatever road. Each road is taken in a fresh process."""

import importlib
import os
from pathlib import Path

import pytest
from google.protobuf.internal import api_implementation

import tfproto
from tests.programs import run

NAME = "tensorflow.serving.MonitoringConfig"
URL = f"type.googleapis.com/{NAME}"
ANY = "tfproto.pb.google.protobuf.Any"
PACKED = f"{ANY}(type_url={URL!r}, value=b'\\n\\x00')"


@pytest.mark.parametrize(
    "check",
    [
        f"{ANY}.from_text('[{URL}] {{ prometheus_config {{}} }}') == {PACKED}",
        f"""{ANY}.from_json('{{"@type": "{URL}", "prometheusConfig": {{}}}}') == {PACKED}""",
        f"'prometheus_config' in {PACKED}.to_text()",
        f"'prometheusConfig' in {PACKED}.to_json()",
        f"pickle.loads(b'ctfproto._pool\\nunpickle\\n(V{NAME}\\nC\\x02\\n\\x00tR.').has_prometheus_config()",
        f"GetMessageClass({ANY}.DESCRIPTOR.file.pool.FindMessageTypeByName({NAME!r}))().to_dict() == {{}}",
    ],
)
def test_a_file_is_loaded_when_it_is_first_needed(check):
    program = f"""
import pickle, tfproto
from google.protobuf.message_factory import GetMessageClass
loaded = lambda: "MonitoringConfig" in [cls.__name__ for cls in tfproto.Message.__subclasses__()]
tfproto.OpDef, {ANY}, tfproto.message_names()
print(loaded(), {check}, loaded())
"""
    loads_at_once = api_implementation.Type() == "cpp"
    assert run("-c", program).stdout == f"{loads_at_once} True True\n"


def test_threads_that_race_to_load_get_one_whole_class():
    program = """
import sys, tfproto
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
def use(number):
    cls = tfproto.find_message("ConfigProto") if number % 2 else tfproto.ConfigProto
    return cls, cls.Builder, cls().gpu_options.has_experimental(), tfproto.DataType
print(len(set(ThreadPoolExecutor(8).map(use, range(8)))))
"""
    assert run("-c", program).stdout == "1\n"


def test_the_pure_python_back_end_shows_no_thread_a_file_that_is_half_loaded():
    program = f"""
import threading, tfproto
reader = threading.Thread(target={PACKED}.to_text)
def read_meanwhile(file):
    if "MonitoringConfig" in file.message_types_by_name:
        reader.start()
        reader.join(0.2)
        print(reader.is_alive())
{ANY}().to_text()
tfproto._pool.ON_LOAD.append(read_meanwhile)
tfproto.MonitoringConfig
"""
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    assert run("-c", program, env=environment).stdout == "True\n"


def test_a_child_forked_during_a_load_can_load():
    program = """
import os, signal, threading, time, tfproto
started = threading.Event()
tfproto._pool.ON_LOAD.append(lambda file: started.is_set() or (started.set(), time.sleep(0.05)))
threading.Thread(target=lambda: tfproto.DataType).start()
started.wait()
if not os.fork():
    signal.alarm(20)
    os._exit(tfproto.TensorProto(dtype=7).dtype)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run("-c", program).stdout == "7\n"


@pytest.mark.parametrize(
    "use",
    [
        "tfproto.Example",
        "tfproto.pb.xla.HloProto",
        "tfproto.find_message('OpDef')",
        "tfproto.message_names()",
        "tfproto.OpDef().to_json()",
        "tfproto.OpDef.from_text('').to_builder()",
        "str(tfproto.OpDef.new_builder())",
        "list(tfproto.read_delimited(b'\\0', tfproto.OpDef))",
        "tfproto.save(tfproto.OpDef(), f'{os.getpid()}.gz'), tfproto.load(f'{os.getpid()}.gz', tfproto.OpDef)",
    ],
)
def test_a_child_forked_during_any_import_of_a_first_use_can_do_the_same(use, tmp_path):
    program = f"""
import os, queue, signal, sys, threading, tfproto
importing, forked = queue.Queue(), threading.Semaphore(0)
def pause(event, arguments):
    if event == "exec" and threading.current_thread() is thread and not tfproto._pool.LOCK._is_owned():
        importing.put(arguments[0])
        forked.acquire()
def use():
    {use}
thread = threading.Thread(target=lambda: (use(), importing.put(None)), daemon=True)
sys.addaudithook(pause)
thread.start()
while code := importing.get(timeout=60):
    if not os.fork():
        thread = None
        signal.alarm(10)
        use()
        os._exit(0)
    assert not os.wait()[1], code
    forked.release()
"""
    run("-c", program, cwd=tmp_path)


def test_a_thread_that_imports_a_package_does_not_deadlock_with_a_first_use():
    program = """
import faulthandler, sys, threading, time, tfproto
faulthandler.dump_traceback_later(20, exit=True)
other = threading.Thread(target=lambda: tfproto.OpDef)
def meanwhile(event, arguments):
    if event == "import" and arguments[0] == "tfproto._lazy_modules" and not other.ident:
        other.start()
        time.sleep(0.1)
sys.addaudithook(meanwhile)
import tfproto.pb.tensorflow
other.join()
"""
    run("-c", program)


def test_the_names_of_release_1_keep_their_meaning():
    # Any other released name is from the package `tensorflow`, which comes first.
    for line in Path(__file__).with_name("released_names.txt").read_text().splitlines():
        package, name = line.split()
        assert getattr(tfproto, name) is getattr(importlib.import_module(f"tfproto.pb.{package}"), name), name


def test_an_unknown_type_in_an_any_is_an_error():
    with pytest.raises(tfproto.DecodeError, match="Absent"):
        tfproto.pb.google.protobuf.Any.from_text("[type.googleapis.com/tensorflow.Absent] {}")


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("tensorflow.data.WorkerHeartbeatRequest", "tensorflow.data.WorkerHeartbeatRequest"),
        ("WorkerHeartbeatRequest", "tensorflow.WorkerHeartbeatRequest"),
        ("TensorMetadata", "tensorflow.data.experimental.TensorMetadata"),
        ("serving.StatusProto", "tensorflow.serving.StatusProto"),
        ("ArgDef", "tensorflow.OpDef.ArgDef"),
        (URL, NAME),
    ],
)
def test_a_message_is_found_by_name(name, full_name):
    assert tfproto.find_message(name).DESCRIPTOR.full_name == full_name


@pytest.mark.parametrize(
    ("name", "words"), [("Experimental", "any of"), ("DataType", "no message"), ("", "no message")]
)
def test_a_name_that_is_not_one_messages_is_refused(name, words):
    with pytest.raises(ValueError, match=words):
        tfproto.find_message(name)


def test_modules_list_what_is_not_yet_loaded():
    assert {"MonitoringConfig", "load", "pb"} <= set(dir(tfproto)) & set(tfproto.__all__)
    assert {"serving", "OpDef"} <= set(dir(tfproto.pb.tensorflow))
    assert not hasattr(tfproto, "Absent") and not hasattr(tfproto.pb.xla, "Absent")


def test_compat_has_the_same_classes_and_leaves_upstreams_names_free():
    program = """
import sys, tfproto
assert not [name for name in sys.modules if "compat" in name and name.startswith("tfproto")]
from tfproto.compat.tensorflow.core.framework import types_pb2
from tfproto.compat.tensorflow.core.protobuf import error_codes_pb2
from tfproto.compat.tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc as service
assert types_pb2.DT_FLOAT is tfproto.DT_FLOAT and predict_pb2.PredictRequest is tfproto.PredictRequest
assert service.PredictionServiceServicer is tfproto.PredictionServiceServicer
upstreams = [name for name in sys.modules if name.startswith("tensorflow")]
print(predict_pb2.DESCRIPTOR.name, error_codes_pb2.NOT_FOUND, upstreams)
"""
    assert run("-c", program).stdout == "tensorflow_serving/apis/predict.proto 5 []\n"


def test_help_shows_the_package_without_loading_a_schema():
    program = "import tfproto; help(tfproto); print(tfproto.Message.__subclasses__())"
    page = run("-c", program).stdout
    assert "read_delimited(" in page and "class Builder(" in page and page.endswith("\n[]\n")
