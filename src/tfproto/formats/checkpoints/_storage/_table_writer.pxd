cimport cython

@cython.final
cdef class _Block:
    cdef Py_ssize_t count, _interval
    cdef bytes last_key
    cdef bytearray _data
    cdef list _restarts

    cdef Py_ssize_t size(self) except -1
    @cython.locals(shared=Py_ssize_t)
    cdef int add(self, bytes key, bytes value) except -1
    cdef int _add_size(self, Py_ssize_t size) except -1
    cdef bytearray finish(self)

@cython.final
cdef class _Output:
    cdef object _file, _offset

    cdef bytes write(self, _Block block)

@cython.locals(most=Py_ssize_t, length=Py_ssize_t)
cdef Py_ssize_t _shared_length(bytes one, bytes other) except -1
