# TFRecord frames and table blocks.

cdef enum:
    VIEW_SIZE = 1 << 13  # From this size on, a view of a record is quicker to make than a copy.
    SHORT = 128
    FILES_AT_ONCE = 8  # Each thread may hold so many open, besides those that its source keeps.

# A call of `crc` costs more than the CRC-32C of a few bytes, so theirs is worked out here, eight at a time.
# Row n of the table is for a byte that has n more after it.
cdef uint32_t[8 * 256] CRC_OF_BYTE

cdef uint32_t shifted(uint32_t value, int bits) noexcept:
    for _ in range(bits):
        value = value >> 1 ^ (0x82F63B78U if value & 1 else 0)
    return value

CRC_OF_BYTE[:] = [shifted(entry % 256, 8 + entry // 256 * 8) for entry in range(8 * 256)]

cdef inline uint32_t masked(uint32_t plain) noexcept nogil:
    return (plain >> 15 | plain << 17) + 0xA282EAD8U

cdef inline uint32_t after_word(uint32_t state, uint64_t word) noexcept nogil:
    cdef uint32_t result = 0
    cdef int number
    for number in range(8):
        result ^= CRC_OF_BYTE[256 * (7 - number) + ((word ^ state) >> (8 * number) & 0xFF)]
    return result

cdef inline uint32_t checksum_of_length(uint64_t length) noexcept nogil:
    return masked(~after_word(0xFFFFFFFFU, length))

cdef inline uint32_t checksum_of_short(Cursor rest) noexcept:
    cdef uint32_t state = 0xFFFFFFFFU
    cdef uint64_t word
    cdef uint8_t byte
    while copy(&rest, 8, &word):
        state = after_word(state, word)
    while copy(&rest, 1, &byte):
        state = CRC_OF_BYTE[(state ^ byte) & 0xFF] ^ state >> 8
    return masked(~state)

def intact_records(bytes data not None, Py_ssize_t position, uint64_t max_size, crc, bint views):
    """Return the whole, undamaged records from `position` on, and the position after them."""
    cdef Cursor rest = over_bytes(data), body
    cdef uint64_t length
    cdef uint32_t of_length, of_data
    cdef list records = []
    if not skip(&rest, position):
        return records, position
    while copy(&rest, 8, &length) and copy(&rest, 4, &of_length) and length <= max_size:
        if not (take(&rest, length, &body) and copy(&rest, 4, &of_data)):
            break
        if views and length >= VIEW_SIZE:
            record = memoryview(data)[position + 12 : position + 12 + length]
        else:
            record = as_bytes(body)
        if checksum_of_length(length) != of_length:
            break
        if of_data != (checksum_of_short(body) if length < SHORT else masked(crc(record))):
            break
        records.append(record)
        position = len(data) - left(rest)
    return records, position

cdef extern from *:
    """
    #ifdef HAVE_PREADV
    #include <sys/uio.h>
    static int read_frame(int file, int64_t offset, uint32_t* rim, char* data, size_t length) {
        struct iovec parts[] = {{rim, 12}, {data, length}, {rim + 3, 4}};
        return preadv(file, parts, 3, offset) == (ssize_t)length + 16;
    }
    #else
    #define read_frame(...) 0
    #endif
    """
    bint read_frame(int, int64_t, uint32_t*, char*, size_t) nogil

cdef struct Frame:
    int64_t position, slot, offset, length  # The slot is its place in the batch.
    uint32_t checksum
    int descriptor
    char* data

cdef int stored_order(const void* one, const void* other) noexcept nogil:
    return ((<Frame*>one).position > (<Frame*>other).position) - ((<Frame*>one).position < (<Frame*>other).position)

cdef bint read_frames(Frame* frame, Frame* stop) noexcept nogil:
    """Read frames' data into place. Tell whether the 16 bytes around each are as they were when it was indexed."""
    cdef uint32_t[4] rim
    while frame < stop and read_frame(frame.descriptor, frame.offset, rim, frame.data, frame.length):
        if memcmp(rim, &frame.length, 8) or rim[2] != checksum_of_length(frame.length) or rim[3] != frame.checksum:
            break
        frame += 1
    return frame == stop

def records_at(tuple indices not None, source, int64_t max_size, crc):
    """Return records of a `RecordFiles`, or None. Files are read without the GIL, a few at a time."""
    cdef Py_ssize_t number, count = len(indices), total = len(source), first = 0, end = 0
    cdef bytearray room = bytearray(count * sizeof(Frame))
    batch = frame = <Frame*><char*>room
    cdef list records = [None] * count, files
    for number in range(count):
        if not -total <= (index := PyNumber_Index(indices[number])) < total:
            return None
        batch[number].position, batch[number].slot = <Py_ssize_t>index % total, number
    qsort(batch, count, sizeof(Frame), stored_order)
    while frame < batch + count:
        unread, files = frame, []  # The list keeps them open.
        while frame < batch + count and (frame.position < end or len(files) < FILES_AT_ONCE):
            if frame.position >= end:
                file, first, offsets, checksums = source._file_with(frame.position)
                end, descriptor = first + len(checksums), file.descriptor
                files.append(file)
            number = frame.position - first
            frame.descriptor, frame.offset, frame.checksum = descriptor, offsets[number], checksums[number]
            frame.length = <int64_t>offsets[number + 1] - frame.offset - 16
            if frame.descriptor < 0 or not 0 <= frame.length <= max_size:
                return None
            records[frame.slot] = record = PyBytes_FromStringAndSize(NULL, frame.length)
            frame.data = PyBytes_AS_STRING(record)
            frame += 1
        with nogil:
            is_intact = read_frames(unread, frame)
        if not is_intact:
            return None
    for number in range(count):
        if masked(crc(records[batch[number].slot])) != batch[number].checksum:
            return None
    return records

def frames(records, crc):
    """Return records as a file holds them."""
    cdef tuple fixed = tuple(records)
    cdef uint64_t length, size = 0
    cdef uint32_t checksum
    for record in fixed:
        size += left(over_bytes(record)) + 16
    cdef bytes framed = PyBytes_FromStringAndSize(NULL, size)
    cdef char* target = PyBytes_AS_STRING(framed)
    for record in fixed:
        length = left(over_bytes(record))
        checksum = checksum_of_length(length)
        memcpy(target, &length, 8)
        memcpy(target + 8, &checksum, 4)
        copy_all(over_bytes(record), target + 12)
        checksum = masked(crc(record))
        memcpy(target + 12 + length, &checksum, 4)
        target += length + 16
    return framed

def table_entries(bytes block not None, Py_ssize_t end, int64_t allowance):
    """Return the entries in `block[:end]`, or None. The keys may share `allowance` bytes in all."""
    cdef Cursor whole = over_bytes(block), rest, prefix, suffix, value
    cdef uint64_t shared, fresh, length
    cdef bytes key = b"", previous
    cdef dict entries = {}
    if not take(&whole, end, &rest):
        return None
    while left(rest):
        previous = key
        prefix = over_bytes(previous)
        if not (varint(&rest, &shared, 5) and varint(&rest, &fresh, 5) and varint(&rest, &length, 5)):
            return None
        allowance -= <int64_t>shared
        if allowance < 0 or not (take(&rest, fresh, &suffix) and take(&rest, length, &value)):
            return None
        if shared > <uint64_t>left(prefix):
            return None
        key = PyBytes_FromStringAndSize(NULL, shared + fresh)
        copy(&prefix, shared, PyBytes_AS_STRING(key))
        copy(&suffix, fresh, PyBytes_AS_STRING(key) + shared)
        if entries and compare(over_bytes(key), over_bytes(previous)) <= 0:
            return None
        entries[key] = as_bytes(value)
    return entries
