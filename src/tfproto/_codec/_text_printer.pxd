cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._byte_set cimport ByteSet
from tfproto._codec._number_printer cimport NumberPrinter
from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._wire_reader cimport WireReader

cdef int ANY, BOOL, BYTES, ENUM, INTEGER, MAX_ANYS, MAX_DEPTH, MESSAGE, STRING, ABSENT
cdef unsigned char NEWLINE
cdef Py_ssize_t _LEAST_SIZE_FOR_KEEPING, _LARGEST_KEPT, _MOST_KEPT
cdef list _CLOSING_BRACES
cdef ByteSet NEEDS_NO_ESCAPE

@cython.locals(printer=TextPrinter)
cpdef bytearray print_text(Schema schema, bytes data, bint ignore_unknown, bint show_unknown)

@cython.final
cdef class KeptLines:
    cdef Field field
    cdef int depth
    cdef bytes lines

@cython.final
cdef class TextPrinter:
    cdef bint ignore_unknown, show_unknown
    cdef bytearray out
    cdef NumberPrinter numbers
    cdef int open_anys
    cdef dict kept

    cdef int print_message(self, WireReader reader, Schema schema, Py_ssize_t end, int depth) except -1
    cdef int print_field(self, WireReader reader, Field field, int depth) except -1
    @cython.locals(heading=bytes)
    cdef inline int print_heading(self, Field field, int depth) except -1
    @cython.locals(line=bytes)
    cdef inline int print_closing_brace(self, int depth) except -1
    cdef int print_string(self, WireReader reader, Field field) except -1
    @cython.locals(name=bytes)
    cdef int print_number(self, Field field, uint64_t bits) except -1
    cdef int print_map(self, WireReader reader, Schema schema, Field field, Py_ssize_t end, int depth) except -1
    @cython.locals(start=Py_ssize_t, end=Py_ssize_t)
    cdef int print_entries(self, WireReader reader, list entries, Field field, int depth) except -1
    cdef bytes wire_to_keep(self, WireReader reader, Py_ssize_t start, Py_ssize_t end)
    @cython.locals(kept=KeptLines)
    cdef bint print_again(self, bytes wire, Field field, int depth) except -1
    cdef int keep_lines(self, bytes wire, Field field, int depth, Py_ssize_t start_of_lines) except -1
    cdef int print_entry(self, WireReader reader, Field field, int depth) except -1
    cdef int print_part_of_entry(self, WireReader reader, Field field, Py_ssize_t position, int depth) except -1
    cdef expand_any(self, WireReader reader, Schema schema, Py_ssize_t end, int depth)
    cdef int print_unknown_fields(self, Schema schema, bytes fields, int depth) except -1
