cimport cython

@cython.final
cdef class ByteSet:
    cdef unsigned char[256] contains
    cdef object match_run

    @cython.locals(start_of_data=cython.p_const_uchar, index=Py_ssize_t)
    cdef Py_ssize_t skip(self, bytes data, Py_ssize_t position, Py_ssize_t end) except -1
