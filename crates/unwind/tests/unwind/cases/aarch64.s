.arch armv8.3-a
fn _start
    mov x30, #0
    bl plain
    = return Root
    brk #0

fn plain
    paciasp
    = top sp+0 link
    stp x29, x30, [sp, #-32]!
    mov x29, sp
    blr x1
    = return sp+32 @-24
    ldp x29, x30, [sp], #32
    = top sp+0 link
    retaa

fn leaf_as_in_the_vdso
    mrs x0, cntvct_el0
    = top sp+0 link
    ret

fn large_frame
    mov x12, #40000
    sub sp, sp, x12
    stp x29, x30, [sp]
    bl plain
    = return sp+40000 @sp+8
    ldp x29, x30, [sp]
    mov x12, #40000
    add sp, sp, x12
    ret

fn variable_frame
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    sub sp, sp, x0
    bl plain
    = return fp+16 @-8
    mov sp, x29
    ldp x29, x30, [sp], #16
    b plain

fn table_with_no_frame
    cmp w0, #1
    b.hi 1f
    adrp x1, 3f
    add x1, x1, :lo12:3f
    ldrb w1, [x1, w0, uxtw]
    adr x2, 1f
    add x1, x2, w1, sxtb #2
    br x1
1:  ret
2:  mov w0, #7
    = top sp+0 link
    ret
.section .rodata
3:  .byte 0, (2b - 1b) / 4
.text

fn plt_stub
    adrp x16, 3b
    ldr x17, [x16, #8]
    = top sp+0 link
    add x16, x16, #8
    br x17

fn clone
    mov x8, #220
    svc #0
    cbz x0, 1f
    ret
1:  ldp x1, x0, [sp], #16
    blr x1
    = return Root
    mov x8, #93
    svc #0
