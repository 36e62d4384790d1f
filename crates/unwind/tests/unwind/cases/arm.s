.syntax unified
.arm
.fpu vfpv3
fn _start
    = top Root
    mov lr, #0
    pop {r1}
    bl plain
    = return Root
    bl plain

fn plain
    = top sp+0 link
    push {r4, lr}
    = top sp+8 @-4
    vpush {d8-d9}
    sub sp, sp, #4096
    bl leaf
    = return sp+4120 @-4
    add sp, sp, #4096
    = return NotCaller
    vpop {d8-d9}
    = top sp+8 @-4
    pop {r4, pc}

fn leaf
    add r0, r0, #1
    = top sp+0 link
    bx lr

fn shrink_wrapped
    cmp r0, #0
    bne 1f
    mov r0, #1
    = top sp+0 link
    bx lr
1:  push {r4, lr}
    bl leaf
    = return sp+8 @-4
    pop {r4, lr}
    = top sp+0 link
    b plain

fn varargs
    push {r0-r3}
    = top sp+16 link
    push {r4, lr}
    bl leaf
    = return sp+24 @-20
    pop {r4, lr}
    = top sp+16 link
    add sp, sp, #16
    bx lr

fn conditional_epilogue
    push {r4, lr}
    sub sp, sp, #8
    cmp r0, #0
    addeq sp, sp, #8
    popeq {r4, pc}
    = top sp+16 @-4
    bl leaf
    = return sp+16 @-4
    add sp, sp, #8
    pop {r4, pc}

fn call_that_never_returns_then_pool
    push {r4, lr}
    ldr r0, 1f
    ldr r1, 2f
    bl endless
    = return sp+8 @-4
1:  .word 0xe92d4ff0
2:  .word 0xe8bd8010

fn endless
    push {r4, r5, r6, lr}
1:  bl leaf
    = return sp+16 @-4
    b 1b

fn alloca_in_a_loop
    push {r4, fp, lr}
    add fp, sp, #8
1:  bl leaf
    = return fp+4 @-4
    sub sp, sp, r0
    cmp r0, #0
    bne 1b
    sub sp, fp, #8
    pop {r4, fp, pc}

fn apcs_frame
    mov ip, sp
    push {fp, ip, lr, pc}
    sub fp, ip, #4
    sub sp, sp, r0
    bl leaf
    = return fp+4 @-8
    ldmdb fp, {fp, sp, pc}

fn branch_table
    push {r4, lr}
    cmp r0, #1
    addls pc, pc, r0, lsl #2
    b 3f
    b 1f
    b 2f
1:  bl endless
2:  bl leaf
    = return sp+8 @-4
3:  pop {r4, pc}

fn address_table
    cmp r0, #1
    ldrls pc, [pc, r0, lsl #2]
    b 1f
    .word 1f, 2f
1:  bx lr
2:  mov r0, #7
    = top sp+0 link
    bx lr

fn armv4_call
    push {r4, lr}
    mov lr, pc
    bx r3
    = return sp+8 @-4
    pop {r4, lr}
    bx lr

fn profiled
    push {r4, lr}
    push {lr}
    bl leaf
    = return sp+12 @-4
    bl leaf
    = return sp+8 @-4
    pop {r4, pc}

fn clone
    push {r4, r7}
    mov r7, #120
    svc 0
    cmp r0, #0
    beq 1f
    = top sp+8 link
    pop {r4, r7}
    bx lr
1:  ldr ip, [sp], #8
    blx ip
    = return Root
    b leaf

fn plt_stub
    add ip, pc, #0, 12
    add ip, ip, #4096
    = top sp+0 link
    ldr pc, [ip, #8]!

@ The dynamic linker's resolver is entered with lr already pushed.
fn resolver
    push {r0-r4}
    bl leaf
    = return sp+24 @-4
    mov ip, r0
    pop {r0-r4, lr}
    bx ip
