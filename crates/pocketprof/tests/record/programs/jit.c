/* Generates a counting loop with a frame pointer, names it in a perf map, and runs it.
   With an argument, a parent and its child then each generate another at one address. */
#include "spin.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

NOINLINE void run(char *code) {
    for (long end = cpu_ms() + 150; cpu_ms() < end;) ((void (*)(long))code)(1000000);
}

static void name(char *code, const char *name) {
    char path[32];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx b %s\r\n\n", (long)code, name);
    fclose(map);
}

int main(int argc, char **argv) {
    char path[32], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    memcpy(code + 64, loop, sizeof loop);
    name(code, "replaced");
    name(code, "generated loop");
    if (argc > 1) name(code + 64, fork() ? "parent's loop" : "child's loop");
    run(code);
    run(code + 64);
    wait(NULL);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    puts(path);
}
