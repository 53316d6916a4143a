cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._byte_set cimport ByteSet
from tfproto._codec._number_printer cimport NumberPrinter
from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._wire_reader cimport WireReader

cdef int ANY, ONE_STRING, ORDINARY, VALUE, BOOL, BYTES, ENUM, INTEGER, MESSAGE, STRING, MAX_ANYS, MAX_DEPTH, ABSENT
cdef unsigned char QUOTE, OPENING_BRACE, CLOSING_BRACE, OPENING_BRACKET, CLOSING_BRACKET
cdef uint64_t _LARGEST_32_BITS
cdef ByteSet _NEEDS_NO_ESCAPE

@cython.final
cdef class JsonPrinter:
    cdef list line_breaks, separators
    cdef bint ignore_unknown, proto_names, defaults, enums_as_ints, is_empty
    cdef bytearray out
    cdef NumberPrinter numbers
    cdef int depth, level, open_anys

    cpdef bytearray print_all(self, Schema schema, bytes data)
    cdef inline int open(self, unsigned char bracket) except -1
    @cython.locals(gap=bytes)
    cdef inline int start_item(self) except -1
    @cython.locals(gap=bytes)
    cdef inline int close(self, unsigned char bracket) except -1
    cdef int descend(self) except -1
    cdef print_message(self, WireReader reader, Schema schema, Py_ssize_t end)
    @cython.locals(field=Field)
    cdef int print_members(self, WireReader reader, Schema schema, Py_ssize_t end) except -1
    cdef int pass_unknown_fields(self, WireReader reader, Schema schema, Py_ssize_t end) except -1
    cdef int print_name(self, Field field) except -1
    cdef int print_field(self, WireReader reader, Schema schema, Field field, Py_ssize_t end) except -1
    cdef int print_default(self, Field field) except -1
    cdef int print_list(self, WireReader reader, Schema schema, Field field, Py_ssize_t end) except -1
    @cython.locals(start=Py_ssize_t)
    cdef int print_map(self, WireReader reader, Schema schema, Field field, Py_ssize_t end) except -1
    cdef int print_key(self, Field field, key) except -1
    cdef int print_value(self, WireReader reader, Field field) except -1
    cdef int print_in_quotes(self, bytes text) except -1
    cdef int print_string(self, Field field, bytes value) except -1
    @cython.locals(name=bytes)
    cdef int print_number(self, Field field, uint64_t bits) except -1
    cdef int print_only_field(self, WireReader reader, Schema schema, Py_ssize_t end) except -1
    cdef int print_as_one_string(self, Schema schema, list fields) except -1
    @cython.locals(held=Schema)
    cdef int print_any(self, Schema schema, dict fields) except -1
