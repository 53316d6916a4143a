cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._schema cimport Field, Schema

cdef unsigned char MESSAGE, FIXED64, LENGTH_DELIMITED, START_GROUP, VARINT
cdef uint64_t _ALL_BITS, _HIGH_BITS, SHORT_TAGS

@cython.final
cdef class WireReader:
    cdef readonly bytes data
    cdef const char* start_of_data
    cdef public Py_ssize_t position
    cdef Py_ssize_t start_of_entry, key_position, value_position
    cdef bint is_packed

    @cython.locals(byte=uint64_t, number=uint64_t, shift=uint64_t)
    cdef uint64_t read_varint(self) except? 0xFEED
    @cython.locals(low=uint64_t, high=uint64_t)
    cdef uint64_t read_fixed32(self) except? 0xFEED
    @cython.locals(bits=uint64_t)
    cdef uint64_t read_bits(self, Field field) except? 0xFEED
    @cython.locals(length=Py_ssize_t)
    cdef Py_ssize_t read_length(self) except -1
    cdef bytes read_until(self, Py_ssize_t end)
    cdef Py_ssize_t enter_message(self, Field field) except -1
    cdef int leave_message(self, Field field, Py_ssize_t end) except -1
    cdef bint holds_default(self, Field field) except -1
    @cython.locals(field=Field)
    cdef Field next_field(self, Schema schema, Py_ssize_t end)
    cdef bint continues(self, Schema schema, Field field, Py_ssize_t end) except -1
    cdef bint _holds_known_enum(self, Field field) except -1
    cdef bint scan_entry(self, Schema entry) except -1
    cdef Py_ssize_t _skip_part_of_entry(self, Field field, Py_ssize_t end) except -2
    @cython.locals(key_field=Field, key=object)
    cdef list read_map(self, Schema schema, Field field, Py_ssize_t end)
    cdef list read_plain_fields(self, Schema schema, Py_ssize_t end)
    @cython.locals(number=object)
    cdef object _read_plain_value(self, Field field)
    cdef WireReader with_extensions_in_order(self, Schema schema, Py_ssize_t end)
