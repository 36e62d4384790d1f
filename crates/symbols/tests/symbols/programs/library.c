#include <stdlib.h>
#include <string.h>

volatile unsigned long sink;

static inline __attribute__((always_inline)) void innermost(unsigned long n) { sink += n * 3; }

static inline __attribute__((always_inline)) void middle(unsigned long n) {
    for (unsigned long i = 0; i < n; i++) innermost(i);
}

void tiny_a(void) { sink = 1; }
void tiny_b(void) { sink = 2; }

static __attribute__((noinline)) void hidden(unsigned long n) {
    middle(n);
    sink ^= n;
}

unsigned long exported(const char *text) {
    hidden(strlen(text));
    return strtoul(text, 0, 0) + SEED;
}

int main(int count, char **arguments) { return exported(arguments[count - 1]) + 1; }
