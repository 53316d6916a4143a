"""The codec's target for tests/fuzz.py. An input's first byte chooses the class, and its second the format."""

import functools
import random
from contextlib import suppress

import tfproto
from tests._codec import rare_fields
from tests._codec.random_messages import random_message


@functools.cache
def classes():
    kinds = rare_fields.module()
    own = [getattr(kinds, name) for name in sorted(kinds.DESCRIPTOR.message_types_by_name)]
    return [*own, tfproto.NodeDef, tfproto.TensorProto]


def parse_and_print(data):
    """Whatever parses must print, and what is printed must parse to a message that prints the same."""
    cls, choice, payload = classes()[sum(data[:1]) % len(classes())], sum(data[1:2]), data[2:]
    if choice % 3 == 0:
        message = cls.parse_from(payload)
        message.to_text(show_unknown=True)
    else:
        parse = cls.from_text if choice % 3 == 1 else cls.from_json
        message = parse(payload, ignore_unknown=choice >= 128)

    for form in ("text", "json"):
        printed = None
        with suppress(tfproto.Error):  # JSON cannot hold every message, and a partial one does not parse.
            printed = getattr(message, f"to_{form}")(ignore_unknown=True)
            again = getattr(cls, f"from_{form}")(printed)
            assert getattr(again, f"to_{form}")() == printed
            printed = None
        # Binary may lack required fields, or hold them in a way that text cannot; text and JSON may not.
        assert printed is None or choice % 3 == 0, printed


def seeds():
    generator = random.Random(0)
    inputs = []
    for number, cls in enumerate(classes()):
        for _ in range(2):
            message = random_message(cls, generator, depth=2)
            forms = [message.to_bytes(), message.to_text().encode(), message.to_json(indent=None).encode()]
            inputs += [bytes([number, choice]) + form for choice, form in enumerate(forms)]
    extras = rb"""goo.gle/debugstr name: <<END
a
END
op: '\u00e9\ud83d\ude00\x41\7' "b" # c
novel < a: [1, -inf, 0x1F, {}] [x.y]: 1.5e3f >;"""
    node = len(classes()) - 2
    return [
        *inputs,
        bytes([node, 130]) + extras,
        bytes([node, 131]) + b'/* a */ {"x": [null, {"y": 1e1}]} // b',
    ]
