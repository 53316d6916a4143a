/* Shows libFuzzer which of the kernel's blocks an input reaches. It wants counters, and gcc only makes a call. */
#include <stdint.h>

#define COUNT (1 << 16)

void __sanitizer_cov_8bit_counters_init(uint8_t*, uint8_t*);
void __sanitizer_cov_pcs_init(uintptr_t*, uintptr_t*);

static uint8_t counters[COUNT];
static uintptr_t places[2 * COUNT]; /* It insists on a place for each counter, but only prints them. */

__attribute__((constructor)) static void announce(void) {
    __sanitizer_cov_8bit_counters_init(counters, counters + COUNT);
    __sanitizer_cov_pcs_init(places, places + 2 * COUNT);
}

__attribute__((visibility("hidden"))) void __sanitizer_cov_trace_pc(void) {
    uintptr_t block = (uintptr_t)__builtin_return_address(0) - (uintptr_t)announce;
    counters[block * 0x9E3779B97F4A7C15u >> 48]++;
}
