cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec cimport _decimals
from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._text_scanner cimport TextScanner
from tfproto._codec._wire_writer cimport WireWriter

cdef int ANY, BOOL, BYTES, DOUBLE, ENUM, FLOAT, MESSAGE, STRING
cdef int CLOSING_BRACE, CLOSING_BRACKET, COLON, COMMA, END, GREATER_THAN, LESS_THAN, MINUS, NINE
cdef int OPENING_BRACE, OPENING_BRACKET, SEMICOLON, ZERO, DECIMAL, OCTAL_OR_HEX, REAL, MOST_SAFE_DIGITS
cdef dict _BOOLS, _NOT_FINITE

@cython.final
cdef class TextParser:
    cdef TextScanner scanner
    cdef WireWriter writer
    cdef bint ignore_unknown, last_wins

    cpdef parse_all(self, Schema schema)
    @cython.locals(field=Field)
    cdef int parse_fields(self, Schema schema, int closer) except -1
    cdef int skip_separator(self) except -1
    cdef int parse_field(self, Field field, Py_ssize_t first, Py_ssize_t start) except -1
    cdef parse_field_in_brackets(self, Schema schema, Py_ssize_t first)
    cdef int parse_expanded_any(self, Schema schema, bytes url, Py_ssize_t first, Py_ssize_t start) except -1
    cdef int read_opener(self) except -1
    cdef int parse_value(self, Field field) except -1
    @cython.locals(scanner=TextScanner, writer=WireWriter)
    cdef int parse_string(self, Field field) except -1
    cdef int parse_named_value(self, Field field) except -1
    @cython.locals(magnitude=uint64_t, fits=bint)
    cdef int parse_integer(self, Field field) except -1
    @cython.locals(value=double)
    cdef int parse_real(self, Field field) except -1
    cdef double read_not_finite(self) except? -1
    cdef int skip_unknown_field(self, Schema schema, bytes name, Py_ssize_t start) except -1
    cdef int skip_numbered_field(self, int closer) except -1
    cdef int skip_rest_of_field(self) except -1
    cdef int skip_value(self) except -1
    cdef int skip_list(self) except -1
    cdef int skip_message(self) except -1
