/* A plugin for qemu-user that lists, for each block of code that a single-threaded program runs,
 * every return address under which it ran. Calls and returns are told by QEMU's disassembler.
 *
 * Its one argument is out=FILE. That gets "START END RETURN" lines, with RETURN zero in the
 * outermost frame, and then QEMU's own /proc/self/maps. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The part of QEMU's plugin interface that is used. Debian ships no header for it. */
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
size_t qemu_plugin_insn_size(const void *instruction);
char *qemu_plugin_insn_disas(const void *instruction);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);
int qemu_plugin_version = 1;

enum exit { PLAIN, CALL, INDIRECT };

struct block {
    uint64_t start, end;
    enum exit exit;
    /* A page boundary has put its last instruction's delay slot into the next block. */
    bool lacks_delay_slot;
    size_t return_count;
    uint64_t *returns;
};

#define MAX_DEPTH 65536

static FILE *out;
static bool is_arm, is_mips;
static uint64_t stack[MAX_DEPTH];
static size_t depth;
static const struct block *previous;
static enum exit delayed_exit;

static void follow(enum exit exit, uint64_t next, uint64_t target) {
    if (target == next) return;
    if (exit == CALL && depth + 1 < MAX_DEPTH) stack[++depth] = next;
    /* After a longjmp, a return skips the frames that it abandoned. */
    for (size_t at = depth; exit == INDIRECT && at > 0; at--) {
        if (stack[at] == target) {
            depth = at - 1;
            return;
        }
    }
}

static void on_run(unsigned cpu, void *data) {
    struct block *block = data;
    if (previous && previous->lacks_delay_slot) {
        delayed_exit = previous->exit;
    } else if (previous) {
        follow(delayed_exit ? delayed_exit : previous->exit, previous->end, block->start);
        delayed_exit = PLAIN;
    }
    previous = block;

    for (size_t at = block->return_count; at-- > 0;)
        if (block->returns[at] == stack[depth]) return;
    block->returns = realloc(block->returns, ++block->return_count * sizeof *block->returns);
    block->returns[block->return_count - 1] = stack[depth];
    fprintf(out, "%lx %lx %lx\n", block->start, block->end, stack[depth]);
}

static bool is_one_of(const char *word, const char *list) {
    char padded[40];
    snprintf(padded, sizeof padded, " %s ", word);
    return strstr(list, padded);
}

static enum exit exit_of(const char *text) {
    char name[32] = "", first[32] = "";
    /* RISC-V's text starts with the instruction's bits. */
    if (!is_arm && !is_mips) text += strcspn(text, " ");
    sscanf(text, "%31s %31[^, ]", name, first);
    /* ARM's bls, blt, ble and blo are branches; a conditional call has four letters. */
    bool is_arm_call = !strncmp(name, "blx", 3) || !strcmp(name, "bl") ||
                       (is_arm && !strncmp(name, "bl", 2) && strlen(name) == 4);
    if (is_arm_call || is_one_of(name, " bal bgezal bltzal ")) return CALL;
    if (is_one_of(name, " jal jalr ")) return is_mips || !strcmp(first, "ra") ? CALL : INDIRECT;
    bool writes_pc = !strcmp(first, "pc") || strstr(text, "pc}");
    return writes_pc || !strncmp(name, "bx", 2) || is_one_of(name, " jr ret ") ? INDIRECT : PLAIN;
}

static void on_translate(uint64_t id, void *code) {
    struct block *block = calloc(1, sizeof *block);
    size_t count = qemu_plugin_tb_n_insns(code);
    bool keeps_link = false;
    for (size_t index = 0; index < count; index++) {
        void *instruction = qemu_plugin_tb_get_insn(code, index);
        uint64_t address = qemu_plugin_insn_vaddr(instruction);
        char *text = qemu_plugin_insn_disas(instruction);
        enum exit exit = exit_of(text);
        if (index == 0) block->start = address;
        block->end = address + qemu_plugin_insn_size(instruction);
        if (exit != PLAIN) {
            /* MIPS's lazy-binding stubs call in form only: the callee returns to their caller. */
            block->exit = is_mips && keeps_link ? PLAIN : exit;
            block->lacks_delay_slot = is_mips && index == count - 1;
        }
        /* ARM calls the kernel's helpers by setting lr and then pc. */
        if (exit == INDIRECT && is_arm && keeps_link) block->exit = CALL;
        keeps_link = strstr(text, "t7,ra") || !strcmp(text, "mov lr, pc");
        free(text);
    }
    /* QEMU emulates those helpers whole, return included. */
    if (is_arm && block->start >= 0xffff0000) block->exit = INDIRECT;
    qemu_plugin_register_vcpu_tb_exec_cb(code, on_run, 0, block);
}

static void on_exit_program(uint64_t id, void *unused) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;) putc(byte, out);
    fflush(out);
}

int qemu_plugin_install(uint64_t id, const char *const *target, int count, char **arguments) {
    is_arm = !strcmp(*target, "arm");
    is_mips = !strncmp(*target, "mips", 4);
    if (count != 1 || !(out = fopen(arguments[0] + strlen("out="), "w"))) return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_atexit_cb(id, on_exit_program, 0);
    return 0;
}
