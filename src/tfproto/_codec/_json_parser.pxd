cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec cimport _decimals
from tfproto._codec._byte_set cimport ByteSet
from tfproto._codec._json_scanner cimport JsonScanner
from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._wire_writer cimport WireWriter

cdef ByteSet DIGITS
cdef int ANY, ONE_FIELD, ORDINARY, VALUE, BOOL, BYTES, ENUM, INTEGER, MESSAGE, STRING
cdef int CLOSING_BRACE, CLOSING_BRACKET, END, LETTER_F, LETTER_N, LETTER_T, MINUS, OPENING_BRACE
cdef int OPENING_BRACKET, QUOTE, MOST_SAFE_DIGITS

@cython.final
cdef class JsonParser:
    cdef JsonScanner scanner
    cdef WireWriter writer
    cdef bint ignore_unknown

    cpdef parse_all(self, Schema schema)
    cdef int parse_message(self, Schema schema) except -1
    cdef bint open_object(self, Schema schema) except -1
    @cython.locals(field=Field)
    cdef int parse_object(self, Schema schema, bint is_in_any) except -1
    cdef parse_member(self, Field field, Py_ssize_t first, Py_ssize_t start)
    cdef bint skip_unknown_name(self, Field field) except -1
    cdef int parse_field(self, Field field) except -1
    @cython.locals(has_item=bint)
    cdef int parse_list(self, Field field) except -1
    @cython.locals(scanner=JsonScanner, writer=WireWriter, has_item=bint)
    cdef int parse_map(self, Field field) except -1
    cdef bytes parse_key(self, Field field, Py_ssize_t position)
    @cython.locals(scanner=JsonScanner, writer=WireWriter, is_quoted=bint)
    cdef int parse_value(self, Field field, int first_byte) except -1
    cdef int parse_bytes(self, Py_ssize_t position) except -1
    cdef int parse_bool(self, Field field) except -1
    cdef parse_enum(self, Field field, bint is_quoted, Py_ssize_t position)
    @cython.locals(magnitude=uint64_t, start=Py_ssize_t, is_negative=bint)
    cdef int write_integer(self, Field field, bytes text, Py_ssize_t position) except -1
    @cython.locals(value=double)
    cdef write_real(self, Field field, bytes text, bint is_quoted, Py_ssize_t position)
    @cython.locals(field=Field)
    cdef int parse_one_string(self, Schema schema) except -1
    @cython.locals(held=Schema)
    cdef parse_any(self, Schema schema)
    cdef Py_ssize_t find_member(self, Schema schema, bytes wanted) except -1
    cdef int parse_well_known_in_any(self, Schema schema, Schema held) except -1
