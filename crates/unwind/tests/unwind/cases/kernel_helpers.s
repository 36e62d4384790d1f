@ ARM's vector page: short helpers with no prologue anywhere, amid words that trap.
.syntax unified
.arm
.macro poison words
    .fill \words, 4, 0xe7fddef1
.endm
    poison 64

fn compare_and_swap_64
    = top sp+0 link
    push {r4, r5, r6, r7}
    = top sp+16 link
    ldrd r4, r5, [r0]
    ldrd r6, r7, [r1]
    dmb ish
1:  ldrexd r0, r1, [r2]
    eors r3, r0, r4
    eorseq r3, r1, r5
    = top sp+16 link
    strexdeq r3, r6, r7, [r2]
    teqeq r3, #1
    beq 1b
    dmb ish
    rsbs r0, r3, #0
    = top sp+16 link
    pop {r4, r5, r6, r7}
    = top sp+0 link
    bx lr
    poison 2

fn memory_barrier
    = top sp+0 link
    dmb ish
    bx lr
    poison 6

fn compare_and_swap
    = top sp+0 link
    dmb ish
1:  ldrex r3, [r2]
    subs r3, r3, r0
    = top sp+0 link
    strexeq r3, r1, [r2]
    teqeq r3, #1
    = top sp+0 link
    beq 1b
    rsbs r0, r3, #0
    = top sp+0 link
    b memory_barrier

fn get_tls
    = top sp+0 link
    mrc p15, 0, r0, c13, c0, 3
    = top sp+0 link
    bx lr
    poison 6

fn _start
