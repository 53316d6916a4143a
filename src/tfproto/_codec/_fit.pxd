cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._schema cimport Field, Schema
from tfproto._codec._wire_reader cimport WireReader

cdef int MESSAGE, STRING, LENGTH_DELIMITED, VARINT, _PARTS_PER_FIELD, _PARTS_IN_ALL
cdef unsigned char NEWLINE
cdef uint64_t SHORT_TAGS

cdef Field _field_of(Schema schema, uint64_t tag)

@cython.final
@cython.no_gc
cdef class Part:
    cdef Schema schema
    cdef Py_ssize_t start, end

@cython.final
cdef class Fit:
    cdef readonly str misfit
    cdef readonly bint is_doubtful, has_unknown_fields
    cdef WireReader _reader
    cdef list _parts

    @cython.locals(part=Part)
    cdef int _add_part(self, Schema schema, Py_ssize_t start, Py_ssize_t end) except -1
    @cython.locals(
        reader=WireReader, schema=Schema, field=Field, previous=Field, index=Py_ssize_t, tag=uint64_t,
        has_known=bint, has_unknown=bint, is_default=bint,
    )
    cdef int _check_part(self, Part part) except -1
    @cython.locals(is_packed=bint)
    cdef bint _read_value(self, Field field, int wire_type, Py_ssize_t index) except -1
    cdef bint _read_entry(self, Schema entry, Py_ssize_t end, Py_ssize_t index) except -1
    cdef int _check_string(self, Field field, Py_ssize_t start, Py_ssize_t end) except -1
    cdef int _note_set_aside(self, Field field, int wire_type) except -1
