cimport cython
from libc.stdint cimport uint64_t

cdef int _DEEPEST, _LEVELS_PER_PARSE, _LARGE
cdef int _VARINT, _FIXED64, _LENGTH_DELIMITED, _START_GROUP, _END_GROUP, _FIXED32
cdef dict _SLOTS, _SCHEMAS

cdef class Schema

@cython.final
cdef class Slot:
    cdef readonly object descriptor, exact_type
    cdef readonly str key, oneof, array_code
    cdef readonly Slot map_key
    cdef readonly bint is_list, takes_none, holds_messages, is_zigzag
    cdef readonly int number, item_number, wire_type
    cdef readonly dict enum_names
    cdef object _item_type, _check, _least, _most
    cdef list _schema
    cdef dict _enum_numbers

    cpdef Schema schema(self)
    cpdef checked(self, value)

@cython.final
cdef class Schema:
    cdef readonly object descriptor, cls, form, is_plain_dict
    cdef dict slots

@cython.locals(slot=Slot)
cpdef Slot slot_of(field)
cpdef Schema schema_of(descriptor)

@cython.locals(slot=Slot, fields=dict)
cpdef dict to_dict(message, int depth=*)
cdef _plain_item(Slot slot, value, int depth)

@cython.final
cdef class Encoding:
    cdef bytearray data
    cdef list set_apart
    cdef readonly bint is_plain

    cpdef merge_into(self, message)

cdef _merge_bytes(message, bytes data)
cpdef new_message(Schema schema, value)
cpdef Encoding encode_fields(Schema schema, dict fields)
cpdef Encoding encode_field(Slot slot, value)
cpdef Encoding encode_item(Slot slot, value)
cdef dict _fields_of(Schema schema, value)

@cython.locals(slot=Slot, chosen=dict)
cdef _write_fields(Encoding encoding, Schema schema, dict fields, int depth)
cdef _write_field(Encoding encoding, Slot slot, value, int depth)
cdef _write_map(Encoding encoding, Slot slot, Slot key_slot, entries, int depth)
@cython.locals(index=Py_ssize_t, numbers=list)
cdef _write_list(Encoding encoding, Slot slot, values, int depth)
cdef _write_item(Encoding encoding, Slot slot, place, value, int depth)
@cython.locals(data=bytearray, start=Py_ssize_t)
cdef _write_message(Encoding encoding, Slot slot, value, int depth)
cdef _set_apart(Encoding encoding, part)

cdef _write_scalar(bytearray data, Slot slot, value)
@cython.locals(payload=bytes)
cdef _write_text(bytearray data, Slot slot, str text)
cdef _write_payload(bytearray data, bytes payload)
cdef _write_integer(bytearray data, Slot slot, value)
cdef _write_tag(bytearray data, uint64_t number, uint64_t wire_type)
cdef _write_varint(bytearray data, uint64_t value)
cdef Py_ssize_t _begin(bytearray data, int number) except -1
@cython.locals(size=Py_ssize_t)
cdef _end(bytearray data, Py_ssize_t start)
