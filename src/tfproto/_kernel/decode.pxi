# The parts of decoding an Example: keys, and lists of values.

cdef enum:  # What the records are. FEATURES and FEATURE_LISTS are also the numbers of the fields that are read.
    ONLY_FEATURES = 0
    FEATURES = 1
    FEATURE_LISTS = 2  # A FeatureList is encoded as a BytesList is, so its steps come out as strings.
    BARE_FEATURES = 3

cdef enum:  # What is wanted of them.
    KINDS
    TALLIES
    VALUES
    NUMPY
    ARROW

cdef enum:
    SLOTS_PER_COLUMN = 16  # So sparse a table has few collisions, each of which is a mispredicted branch.

cdef struct Key:
    Cursor text
    uint64_t head, tail, hash  # The first and last eight bytes, which are all of most keys.

cdef struct Tally:
    Py_ssize_t records, least, most

cdef struct Column:
    Key key
    int kind
    Py_ssize_t width  # The number of values in each row, or -1 for any.
    bint required
    Cursor default  # The Feature that stands in for a missing one.
    Py_ssize_t seen_in, filled_in  # The last row, plus one, that had the key; and that gave it a kind.
    Py_ssize_t count, size  # Of values, and of the bytes in strings.
    Py_ssize_t rows_done, done
    char* values
    Cursor* strings  # Those that are to be Python's.
    int64_t* splits
    int64_t* offsets
    uint8_t* validity
    Tally[4] tallies  # By kind.

cdef struct Entry:
    Cursor values
    int32_t column, row

cdef uint64_t SEED = <uint64_t><int64_t>hash(b"tfproto")  # Differs between processes, as Python's hashes do.

cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32

cdef inline void read_key(Cursor text, Key* key) noexcept nogil:
    cdef Cursor rest = text, whole = text
    cdef uint64_t head = 0, tail = 0, word, state = SEED + left(text)
    if copy(&rest, 8, &head):
        copy_last(&whole, 8, &tail)
        while left(rest) > 8 and copy(&rest, 8, &word):
            state = mixed(state, word)
    else:
        while left(rest):
            head = head << 8 | byte(&rest)
    key.text, key.head, key.tail, key.hash = text, head, tail, mixed(mixed(mixed(state, head), tail), 0)

cdef inline bint same_key(Key* one, Key* other) noexcept nogil:
    if one.head != other.head or one.tail != other.tail or left(one.text) != left(other.text):
        return False
    return left(one.text) <= 16 or compare(one.text, other.text) == 0

cdef inline Py_ssize_t count_varints(Cursor packed) noexcept nogil:
    """Count the bytes that end a varint. The last byte must be one."""
    cdef Py_ssize_t count = 0
    cdef uint64_t word
    cdef int last = 0
    while left(packed) > 8 and copy(&packed, 8, &word):
        count += ((~word & TOP_BITS) >> 7) * 0x0101010101010101ULL >> 56
    while left(packed):
        last = byte(&packed)
        count += last < 0x80
    return count if last < 0x80 else -1

cdef inline int list_in(Cursor feature, Cursor* values) noexcept nogil:
    """Return the kind of a Feature that is one list or none, or else -1."""
    if not left(feature):
        values[0] = feature
        return NO_KIND
    cdef int tag = byte(&feature), kind = tag >> 3
    if not BYTES <= kind <= INTS or tag != tag_of(kind) or not delimited(&feature, values) or left(feature):
        return -1
    return kind

cdef inline bint next_run(Cursor* values, int kind, Cursor* run) noexcept nogil:
    """Take one string or one run of packed numbers. A number that is not packed is a run of one."""
    cdef int tag = byte(values)
    cdef Cursor ahead = values[0]
    cdef uint64_t number
    if tag == tag_of(1):
        return delimited(values, run)
    if kind == FLOATS and tag == 0x0D:
        return take(values, 4, run)
    if kind == INTS and tag == 0x08:
        return varint(&ahead, &number, 10) and take(values, left(values[0]) - left(ahead), run)
    return False

cdef inline bint count_values(Column* column, Cursor values) noexcept nogil:
    cdef Cursor run
    cdef Py_ssize_t count = 0, more = 1
    while left(values):
        if not next_run(&values, column.kind, &run):
            return False
        if column.kind == BYTES:
            column.size += left(run)
        elif column.kind == FLOATS:
            more = -1 if left(run) & 3 else left(run) >> 2
        else:
            more = count_varints(run)
        if more < 0:
            return False
        count += more
    column.count += count
    return column.width < 0 or count == column.width

cdef Py_ssize_t checked_count(Cursor feature, int* kind) noexcept nogil:
    """Return how many values a Feature has, or -1. No second pass follows, so each number is read here."""
    cdef Cursor values, run
    cdef Column counted
    cdef uint64_t number
    kind[0] = list_in(feature, &values)
    counted.kind, counted.width, counted.count, counted.size = kind[0], -1, 0, 0
    if kind[0] < 0 or not count_values(&counted, values):
        return -1
    while kind[0] == INTS and next_run(&values, INTS, &run):
        while left(run):
            if not number_varint(&run, &number):
                return -1
    return counted.count

cdef bint add_to_tally(Column* column, Cursor value, int layout) noexcept nogil:
    """Count a feature's values, or a feature list's steps under the first kind that one of them has."""
    cdef Cursor step
    cdef int kind = NO_KIND, of_step
    cdef Py_ssize_t count = 0 if layout == FEATURE_LISTS else checked_count(value, &kind)
    while layout == FEATURE_LISTS and left(value):
        if not field(&value, 1, &step) or checked_count(step, &of_step) < 0:
            return False
        kind, count = kind or of_step, count + 1
    if count < 0:
        return False
    cdef Tally* tally = &column.tallies[kind]
    tally[0] = Tally(tally.records + 1, min(tally.least, count) if tally.records else count, max(tally.most, count))
    return True

cdef inline bint put_ints(Column* column, Cursor run) noexcept nogil:
    # Each varint ends in a byte that `count_varints` counted, so there is room for it.
    cdef uint64_t* start = <uint64_t*>column.values
    cdef uint64_t* target = start + column.done
    cdef Cursor ahead = run
    cdef uint64_t word
    cdef int number
    while copy(&ahead, 8, &word) and not word & TOP_BITS:  # Masks and small labels have a byte for each number.
        for number in range(8):
            target[number] = word >> (8 * number) & 0xFF
        target += 8
        run = ahead
    while left(run):
        if not number_varint(&run, &word):
            return False
        target[0] = word
        target += 1
    column.done = target - start
    return True

cdef inline void close_rows(Column* column, Py_ssize_t row) noexcept nogil:
    """Record where each row starts, up to and including this one."""
    while column.splits and column.rows_done <= row:
        column.splits[column.rows_done] = column.done
        column.rows_done += 1

cdef extern from *:
    """
    /* NumPy's PyArray_DATA, whose layout is part of its ABI. Its headers would make NumPy a build requirement. */
    typedef struct { PyObject_HEAD char* data; } ArrayStart;
    #define address(array) (((ArrayStart*)(array))->data)

    /* glibc hands each freed batch back to the system, and the page faults of the next one take as long as
       parsing it, until it has seen a larger block freed. This one is never touched. */
    static void keep_freed_batches(void) {
        static int done;
        if (!done) { void* volatile block = malloc(16 << 20); free(block); done = 1; }
    }
    """
    void keep_freed_batches()
    char* address(object array)

cdef int key_order(const void* one, const void* other) noexcept nogil:
    return compare((<Column**>one)[0].key.text, (<Column**>other)[0].key.text)
