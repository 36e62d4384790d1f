/* main > outer > inner > one, two and three, which work in the ratio 1:2:3. */
#include "spin.h"
#include <stdio.h>
#include <stdlib.h>

#ifndef FAR
#define FAR
#endif

NOINLINE void one(long ms) { SPIN(ms); }
NOINLINE static void two(long ms) { SPIN(2 * ms); }
NOINLINE FAR void three(long ms) { SPIN(3 * ms); }
NOINLINE FAR void inner(long ms) { one(ms); two(ms); three(ms); NO_TAIL_CALL(); }
NOINLINE void outer(long ms) { inner(ms); NO_TAIL_CALL(); }

/* Arguments: rounds of 300 ms (default 1), and the status to exit with. */
int main(int argc, char **argv) {
    volatile char secret[] = "Zq8Xv1Kp0Wm4";
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) outer(50);
    puts("done");
    return argc > 2 ? atoi(argv[2]) : 0;
}
