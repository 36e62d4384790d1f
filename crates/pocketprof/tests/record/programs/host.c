/* Loads, runs and unloads each library that is named, and prints where it was. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        if (!library) return puts(dlerror());
        void (*run)(void) = dlsym(library, "run");
        printf("%p\n", run);
        run();
        dlclose(library);
    }
}
