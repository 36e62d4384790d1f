// C++ frames, with tables, between C frames without. It needs no headers, so any cross compiler
// builds it.

static volatile int sink;

struct Guard {
    __attribute__((noinline)) ~Guard() { sink = sink + 1; }
};

__attribute__((noinline)) static void guarded(void (*back)(), int throws) {
    Guard guard;
    back();
    delete[] new volatile int[sink + 4];
    if (throws) throw 7;
}

extern "C" void through_cxx(void (*back)(), int throws) {
    try {
        guarded(back, throws);
    } catch (int code) {
        sink = code;
    }
}
