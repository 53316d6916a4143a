# cython: language_level=3, auto_pickle=False, binding=False, freethreading_compatible=True
"""The byte loops. They are built only for little-endian machines.

There may be no GIL. So a loop keeps nothing in globals, and it walks a caller's list or dict only through a copy.
"""

cimport cython
from cpython.bool cimport bool
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy

cdef extern from "Python.h":
    const unsigned long TFPROTO_FINGERPRINT
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void*)

FINGERPRINT = TFPROTO_FINGERPRINT

@cython.final
cdef class NumPy:
    """What the loops need of NumPy. The core runs without it, so it is imported on first use, by `numpy()`."""
    cdef object empty, zeros, ndarray, int64, uint8
    cdef tuple dtypes  # By kind.
    cdef frozenset numbers

    def __init__(self):
        import numpy as np
        self.empty, self.zeros, self.ndarray = np.empty, np.zeros, np.ndarray
        self.int64, self.uint8 = np.dtype(np.int64), np.dtype(np.uint8)
        self.dtypes = (np.dtype(np.float32), np.dtype(object), np.dtype(np.float32), self.int64)
        self.numbers = frozenset([np.dtype(code).type for code in "?bhilqBHILQefd"])

cdef list imported = []  # Threads can append to a list safely, where they could not assign to a global.

cdef NumPy numpy():
    if not imported:
        imported.append(NumPy())
    return imported[0]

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
include "stream.pxi"
include "decode.pxi"
include "walk.pxi"
include "encode.pxi"
include "scalars.pxi"
