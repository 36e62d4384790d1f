/* A library whose `run` works in a function named by -DNAME, and in one that it hides. */
#include "spin.h"

NOINLINE void NAME(void) { SPIN(150); }
NOINLINE static void hidden(void) { SPIN(150); }
void run(void) { NAME(); hidden(); NO_TAIL_CALL(); }
