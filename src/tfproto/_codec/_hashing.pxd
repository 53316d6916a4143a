cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._wire_reader cimport WireReader

cdef int ABSENT, ANY, DOUBLE, FLOAT, MAX_DEPTH, MESSAGE, LENGTH_DELIMITED, _DEPTH_OF_ANY
cdef uint64_t _LOW_HALF, _LOW_FACTOR, _HIGH_FACTOR, _SHORT_STRING
cdef uint64_t _FLOAT_MAGNITUDE, _FLOAT_INFINITY, _DOUBLE_MAGNITUDE, _DOUBLE_INFINITY
cdef object crc32

@cython.locals(low=uint64_t, high=uint64_t)
cdef uint64_t _scrambled(uint64_t bits) except? 0xFEED
cdef uint64_t _combined(uint64_t state, uint64_t number, uint64_t value) except? 0xFEED
@cython.locals(state=uint64_t, value=uint64_t, field=Field)
cdef uint64_t _hash_message(WireReader reader, Schema schema, Py_ssize_t end, int depth) except? 0xFEED
@cython.locals(key=uint64_t, value=uint64_t, end=Py_ssize_t, key_position=Py_ssize_t, value_position=Py_ssize_t)
cdef uint64_t _hash_entry(WireReader reader, Field field, int depth) except? 0xFEED
@cython.locals(value=uint64_t, bits=uint64_t)
cdef uint64_t _hash_value(WireReader reader, Field field, int depth) except? 0xFEED
cdef uint64_t _hash_real(uint64_t bits, uint64_t magnitude, uint64_t infinity) except? 0xFEED
@cython.locals(value=uint64_t, checksum=uint64_t, position=Py_ssize_t, rest=uint64_t)
cdef uint64_t _hash_string(WireReader reader, Py_ssize_t end) except? 0xFEED
@cython.locals(value=uint64_t, name=bytes)
cdef uint64_t _hash_any(WireReader reader, Schema schema, Py_ssize_t end, int depth) except? 0xFEED
