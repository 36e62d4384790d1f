/* Works in a shallow stack, then 40 KB down, in turn: a recorder cannot learn the depth early. */
#include <unistd.h>

static volatile unsigned sink;

__attribute__((noinline)) static void work(void) {
    for (unsigned i = 0; i < 200000000; i++) sink += i;
}

__attribute__((noinline)) static void descend(int levels) {
    volatile char frame[400];
    frame[0] = 0;
    if (levels > 0) descend(levels - 1); else for (int i = 0; i < 3; i++) work();
    sink += frame[0];
}

int main(void) {
    /* At any rate some samples then hit the kernel, so every run pays once for its symbols. */
    for (int i = 0; i < 300000; i++) getppid();
    for (int round = 0; round < 4; round++) {
        work();
        descend(100);
    }
}
