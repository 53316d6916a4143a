cimport cython
from libc.stdint cimport uint64_t

cdef int GUESSES
cdef dict _SCHEMAS

cdef class Schema

@cython.final
cdef class Field:
    cdef readonly object descriptor
    cdef readonly str name
    cdef readonly int kind, wire_type
    cdef readonly uint64_t number, tag, largest, slot
    cdef readonly bint is_signed, is_zigzag, is_repeated, has_presence, is_map, is_set_item
    cdef readonly bint is_closed_enum, is_null_enum
    cdef readonly Schema schema
    cdef readonly dict enum_bits, enum_names
    cdef readonly list text_headings
    cdef readonly bytes text_name, json_name, json_heading, json_heading_by_proto_name

@cython.final
cdef class Schema:
    cdef readonly object descriptor
    cdef readonly str name
    cdef readonly int kind
    cdef readonly bint is_extendable, is_loaded
    cdef readonly list fields, required, by_short_tag, guesses
    cdef readonly dict by_text_name, by_json_name, by_number

    cpdef Schema load(self)
    cdef int slot_of_guess(self, int first_byte, int second_byte) except -1
    @cython.locals(field=Field)
    cpdef Field field_numbered(self, uint64_t number)

cdef Schema _unloaded_schema(descriptor)
