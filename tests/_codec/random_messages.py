"""Seeded random messages of any class, with the values at which printers and parsers go wrong."""

import math
import struct

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from tfproto._wire._descriptors import is_repeated

RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}
CHARACTERS = "abcXYZ_09 /#\"'\\\n\r\t\0\x7f?<>{}é\xa0\u2028東😀"
TYPES_IN_ANYS = ["tensorflow.OpDef", "google.protobuf.Duration", "google.protobuf.Int64Value"]


def random_message(cls, random, depth=3):
    message = cls()
    fill(message, random, depth)
    return message


def fill(message, random, depth):
    name = message.DESCRIPTOR.full_name.removeprefix("google.protobuf.")
    if name == "Any":
        held = message.DESCRIPTOR.file.pool.FindMessageTypeByName(random.choice(TYPES_IN_ANYS))
        message.Pack(random_message(GetMessageClass(held), random, 1))
    elif name == "Timestamp":
        message.seconds, message.nanos = random.randint(-62135596800, 253402300799), random_nanos(random)
    elif name == "Duration":
        sign = random.choice([1, -1])
        message.seconds, message.nanos = (
            sign * random.choice([0, 7, 315576000000]),
            sign * random_nanos(random),
        )
    elif name == "FieldMask":
        message.paths.extend(random.sample(["a", "foo_bar", "x.y_z"], random.randint(0, 3)))
    elif name == "Value":
        kinds = ["number_value", "string_value", "bool_value", "null_value"]
        kind = random.choice(kinds + ["struct_value", "list_value"] * (depth > 0))
        if kind == "number_value":
            message.number_value = random.random()
        else:
            fill_field(message, message.DESCRIPTOR.fields_by_name[kind], random, depth)
    else:
        fields = list(message.DESCRIPTOR.fields)
        if message.DESCRIPTOR.extension_ranges:
            fields += sorted(
                message.DESCRIPTOR.file.pool.FindAllExtensions(message.DESCRIPTOR), key=number_of
            )
        for field in fields:
            is_wanted = (depth > 0 or not field.message_type) and random.random() < min(0.7, 12 / len(fields))
            if is_wanted or is_required(field):
                fill_field(message, field, random, depth)


def number_of(field):
    return field.number


def is_required(field):
    return field.is_required if hasattr(field, "is_required") else field.label == field.LABEL_REQUIRED


def random_nanos(random):
    return random.choice([0, 5, 120_000, 500_000_000, 999_999_999])


def fill_field(message, field, random, depth):
    held = message.Extensions[field] if field.is_extension else getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        for _ in range(random.randint(1, 3)):
            key = random_scalar(key_field, random)
            if value_field.message_type:
                fill(held[key], random, depth - 1)
            else:
                held[key] = random_scalar(value_field, random)
    elif is_repeated(field):
        for _ in range(random.randint(1, 3)):
            if field.message_type:
                fill(held.add(), random, depth - 1)
            else:
                held.append(random_scalar(field, random))
    elif field.message_type:
        held.SetInParent()
        fill(held, random, depth - 1)
    elif field.is_extension:
        message.Extensions[field] = random_scalar(field, random)
    else:
        setattr(message, field.name, random_scalar(field, random))


def random_scalar(field, random):
    if field.cpp_type in RANGES:
        smallest, largest = RANGES[field.cpp_type]
        return random.choice(
            [0, 1, smallest, largest, random.randint(smallest, largest), random.randint(0, 999)]
        )
    if field.enum_type:
        numbers = [value.number for value in field.enum_type.values]
        is_open = not field.enum_type.is_closed and field.enum_type.name != "NullValue"
        return random.choice(numbers + [-77] * is_open)
    if field.type == Field.TYPE_BOOL:
        return random.random() < 0.7
    if field.type == Field.TYPE_STRING:
        return "".join(random.choices(CHARACTERS, k=random.randint(0, 6)))
    if field.type == Field.TYPE_BYTES:
        return random.randbytes(random.randint(0, 6))
    layout = struct.Struct("<f" if field.type == Field.TYPE_FLOAT else "<d")
    (any_bits,) = layout.unpack(random.randbytes(layout.size))
    usual = [0.0, 1.0, 0.1, 1e-5, 1e16, math.inf, -math.inf, random.gauss(0, 1)]
    return random.choice(usual + [any_bits] * 4 * (abs(any_bits) < 3e38))
