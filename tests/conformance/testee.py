"""The program that protobuf's conformance runner questions. Its argument is the folder of the suite's modules.

Each request and each response is a message after its length, which takes four little-endian bytes.
"""

import importlib
import sys
from pathlib import Path

import tfproto


def parse(protocol, request):
    cls = tfproto.find_message(request.message_type)
    if request.HasField("protobuf_payload"):
        return cls.parse_from(request.protobuf_payload)
    if request.HasField("text_payload"):
        return cls.from_text(request.text_payload)
    ignore_unknown = request.test_category == protocol.JSON_IGNORE_UNKNOWN_PARSING_TEST
    return cls.from_json(request.json_payload, ignore_unknown=ignore_unknown)


def serialize(protocol, request, message):
    """The suite expects text and JSON to drop unknown fields, which tfproto does only when it is told to."""
    if request.requested_output_format == protocol.PROTOBUF:
        return {"protobuf_payload": message.to_bytes()}
    if request.requested_output_format == protocol.JSON:
        return {"json_payload": message.to_json(ignore_unknown=True)}
    return {"text_payload": message.to_text(ignore_unknown=True, show_unknown=request.print_unknown_fields)}


def answer(protocol, request):
    """Any error but the documented ones ends this program, which fails the run."""
    if request.message_type == "conformance.FailureSet":
        return {"protobuf_payload": b""}
    try:
        message = parse(protocol, request)
    except tfproto.DecodeError as error:
        return {"parse_error": ascii(error)}
    try:
        return serialize(protocol, request, message)
    except tfproto.Error as error:
        return {"serialize_error": ascii(error)}


def main(folder):
    sys.path.insert(0, folder)
    for module in Path(folder).glob("*_pb2.py"):
        importlib.import_module(module.stem)
    protocol = sys.modules["conformance_pb2"]
    while length := sys.stdin.buffer.read(4):
        request = protocol.ConformanceRequest.parse_from(
            sys.stdin.buffer.read(int.from_bytes(length, "little"))
        )
        response = protocol.ConformanceResponse(**answer(protocol, request)).to_bytes()
        sys.stdout.buffer.write(len(response).to_bytes(4, "little") + response)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
