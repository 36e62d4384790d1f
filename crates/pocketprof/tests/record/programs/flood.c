/* On a first line of input, floods one CPU's ring with mappings. On a second, starts a thread. */
#define _GNU_SOURCE
#include "spin.h"
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

NOINLINE void *work(void *_) { SPIN(200); return _; }

int main(void) {
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    getchar();
    for (int i = 0; i < 3000; i++)
        munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    puts("flooded");
    fflush(stdout);
    getchar();
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    getchar();
}
