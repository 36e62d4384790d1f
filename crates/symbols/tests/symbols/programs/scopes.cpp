#include <cstdlib>

#define INLINE inline __attribute__((always_inline))
volatile long sink;

namespace outer {
namespace {
INLINE void in_anonymous(long n) { sink = sink + n; }

struct Private {
    INLINE void method(long n) { sink = sink ^ n; }
};
}  // namespace

static INLINE void file_static(long n) { sink = sink - n; }

template <typename T> static INLINE void generic(T n) { sink = sink | n; }

struct Public {
    INLINE void method(long n) { sink = sink & n; }
    __attribute__((noinline)) void overloaded(int n) { sink = n; }
    __attribute__((noinline)) void overloaded(double n) { sink = n * 3; }
};

// Taking its address gives `generic` a copy that is not inlined.
void (*volatile copy)(unsigned long) = generic<unsigned long>;

static __attribute__((noinline)) long cloned(long n, long constant) {
    if (n == 12345) abort();
    return sink * n + constant;
}

long run(long n) {
    in_anonymous(n);
    Private().method(n);
    file_static(n);
    generic<unsigned long>(n);
    Public().method(n);
    Public().overloaded(int(n));
    Public().overloaded(double(n));
    auto first = [](long k) __attribute__((always_inline)) { sink = sink * k; };
    auto second = [](long k) __attribute__((always_inline)) { sink = sink / k; };
    auto called = [](long k) __attribute__((noinline)) { file_static(k + 1); };
    first(n);
    second(n);
    called(n);
    return cloned(n, 7) + cloned(n + 1, 7);
}
}  // namespace outer

int main(int count, char **) { return outer::run(count); }
