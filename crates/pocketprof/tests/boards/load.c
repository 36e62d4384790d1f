/* Spends its time 1:2:3 under `one`, `two` and `three`. All of it is in `spin`, so the shares
 * come out only if the callers do. */

#include <alloca.h>

#define KEEP __attribute__((noipa))
#define UNIT 1500000

static volatile unsigned sink;

KEEP void spin(unsigned count) {
    while (count--)
        sink++;
}

/* Each caller does something after its call, so that the call keeps its frame. */

KEEP void one(void) {
    spin(UNIT);
    sink++;
}

/* Its frame can be found only through the frame register. */
KEEP void grow(unsigned bytes) {
    volatile char *block = alloca(bytes);
    block[0] = 1;
    spin(2 * UNIT);
    sink += block[0];
}

KEEP void two(void) {
    grow(100 + sink % 100);
    sink++;
}

KEEP void descend(unsigned depth) {
    volatile char padding[1500];
    padding[0] = 1;
    if (depth > 1)
        descend(depth - 1);
    else
        spin(3 * UNIT);
    sink += padding[0];
}

KEEP void three(void) {
    descend(3);
    sink++;
}

int main(void) {
    for (int round = 0; round < 3; round++) {
        one();
        two();
        three();
    }
    return 0;
}
