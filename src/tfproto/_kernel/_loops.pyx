# cython: language_level=3, auto_pickle=False, binding=False
"""The byte loops. They are built only for little-endian machines."""

cimport cython
from cpython.bool cimport bool
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport isinf
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "Python.h":
    const unsigned long TFPROTO_FINGERPRINT
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void*)

FINGERPRINT = TFPROTO_FINGERPRINT

# Everything in an Example is a length-delimited field 1, 2 or 3. A kind is its field's number in Feature.
cdef enum:
    NO_KIND = 0
    BYTES = 1
    FLOATS = 2
    INTS = 3

cdef inline int tag_of(int number) noexcept nogil:
    return number << 3 | 2

include "cursor.pxi"
include "framing.pxi"
include "decode.pxi"
include "walk.pxi"
include "encode.pxi"
