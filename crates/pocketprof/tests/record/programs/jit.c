/* Generates a counting loop with a frame pointer, names it in a perf map, and runs it. */
#include "spin.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

NOINLINE void run(char *code) {
    for (long end = cpu_ms() + 150; cpu_ms() < end;) ((void (*)(long))code)(1000000);
}

int main(void) {
    char path[32], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    memcpy(code + 64, loop, sizeof loop);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx b replaced\r\n\n%lx b generated loop\r\n", (long)code, (long)code);
    fclose(map);
    run(code);
    run(code + 64);
    puts(path);
}
