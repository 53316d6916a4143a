cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._schema cimport Field, Schema

cdef int FLOAT, MAX_ANYS, MAX_DEPTH, FIXED32, START_GROUP, VARINT
cdef Py_ssize_t MAX_SIZE, _LENGTH_SIZE
cdef uint64_t _ALL_BITS
cdef double _ROUNDS_TO_INFINITY, _INFINITY
cdef bytes _UNFINISHED_LENGTH
cdef object _pack_float, _pack_double

@cython.final
cdef class WireWriter:
    cdef readonly bytearray out
    cdef bint wrote_default
    cdef int depth, open_anys
    cdef list given
    cdef Py_ssize_t given_count

    cdef int write_varint(self, uint64_t number) except -1
    cdef int write_tag(self, Field field) except -1
    cdef int write_bits(self, Field field, uint64_t bits) except -1
    @cython.locals(bits=uint64_t)
    cdef bint write_integer(self, Field field, uint64_t magnitude, bint is_negative) except -1
    cdef bint is_too_large(self, Field field, double value) except -1
    @cython.locals(packed=bytes)
    cdef int write_real(self, Field field, double value) except -1
    cdef int write_bytes(self, bytes value) except -1
    cdef Py_ssize_t begin_bytes(self) except -1
    @cython.locals(length=Py_ssize_t, index=Py_ssize_t)
    cdef int finish_bytes(self, Py_ssize_t start, Py_ssize_t position) except -1
    cdef int descend(self, Py_ssize_t position) except -1
    cdef Py_ssize_t begin_message(self, Field field, Py_ssize_t position) except -1
    cdef int finish_message(self, Field field, Py_ssize_t start, Py_ssize_t position) except -1
    cdef Py_ssize_t begin_any(self, Schema schema, bytes url, Py_ssize_t position) except -1
    cdef int finish_any(self, Schema held, Py_ssize_t start) except -1
    cdef int note_given(self, Field field) except -1
    @cython.locals(index=Py_ssize_t, earlier=Field)
    cdef int refuse_if_given(self, Field field, Py_ssize_t first, Py_ssize_t position) except -1
    cdef int forget_given(self, Schema schema, Py_ssize_t first, Py_ssize_t position) except -1
