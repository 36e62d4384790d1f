/* Work that lasts a given CPU time, so that sample counts do not depend on the machine's load. */
#include <time.h>

#define NOINLINE __attribute__((noinline))
/* After a call, this keeps the compiler from making it a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

static inline __attribute__((always_inline)) long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define SPIN(ms) \
    for (long end = cpu_ms() + (ms); cpu_ms() < end;) \
        for (volatile int turn = 0; turn < 200000; turn++) {}
