cimport cython

cdef unsigned char[256] _LENGTHS
cdef unsigned char[1024] _PADDED
cdef Py_ssize_t _CHUNK

@cython.locals(escaped=bytearray, target=cython.p_uchar, end=size_t, byte=cython.uchar, column=size_t)
cdef bytearray _escaped_in_a_loop(bytes chunk)
