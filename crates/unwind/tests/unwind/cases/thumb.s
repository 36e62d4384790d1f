.syntax unified
.thumb
.fpu vfpv3
fn _start
    mov lr, #0
    bl plain
    = return Root
    udf #0

fn plain
    push {r4-r11, lr}
    subw sp, sp, #1004
    blx r3
    = return sp+1040 @-4
    addw sp, sp, #1004
    = top sp+36 @-4
    pop {r4-r11, pc}

fn leaf
    adds r0, #1
    = top sp+0 link
    bx lr

fn wrapper_of_the_next
    movs r1, #0
    = top sp+0 link
    b.w epilogue_in_two_it_blocks

fn epilogue_in_two_it_blocks
    push {r4, lr}
    sub sp, #8
    cmp r0, #0
    itt eq
    addeq sp, #8
    popeq.w {r4, lr}
    it eq
    beq.w plain
    = top sp+16 @-4
    bl leaf
    = return sp+16 @-4
    add sp, #8
    pop {r4, pc}

fn byte_table
    push {r3, lr}
    cmp r0, #2
    bhi 3f
    tbb [pc, r0]
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2, (3f - 0b) / 2, 0xb5
1:  bl endless
2:  bl leaf
    = return sp+8 @-4
3:  pop {r3, pc}

fn table_of_branches
    push {r3, lr}
    adr r1, 0f
    add r1, r1, r0, lsl #2
    mov pc, r1
.balign 4
0:  b.w 1f
    b.w 2f
1:  pop {r3, pc}
2:  movw r0, #1
    movt r0, #1
    bl endless
    = return sp+8 @-4
    udf #0

fn table_in_a_pool
    push {r3, lr}
    cmp r1, #0
    and r0, r0, #3
    adr r1, 3f
    tbb [r1, r0]
0:  pop {r3, pc}
    .space 40
.balign 4
3:  .byte 0, 0, 0, (1f - 0b) / 2
1:  movw r0, #1
    movt r0, #1
    bl endless
    = return sp+8 @-4
    udf #0

fn halfword_table_with_no_frame
    tbh [pc, r0, lsl #1]
0:  .short (1f - 0b) / 2, (2f - 0b) / 2
1:  bx lr
2:  movs r0, #7
    = top sp+0 link
    bx lr

fn call_that_never_returns_then_frameless_code
    cbz r0, 1f
    push {r3, lr}
    bl endless
    = return sp+8 @-4
1:  movs r0, #0
    = top sp+0 link
    bx lr

fn endless
    push {r3, lr}
    ldr r0, 2f
1:  bl leaf
    = return sp+8 @-4
    b 1b
.balign 4
2:  .word 0xb5f0b5f0

fn variable_frame
    push {r7, lr}
    sub sp, #16
    add r7, sp, #8
    sub sp, sp, r0
    bl leaf
    = return fp+16 @-4
    adds r7, #8
    = top fp+8 @-4
    mov sp, r7
    pop {r7, pc}

fn thumb_1_large_frame
    push {r4, r5, r6, r7, lr}
    mov lr, r11
    push {lr}
    ldr r4, 1f
    add sp, r4
    bl leaf
    = return sp+2072 @-4
    movs r3, #128
    lsls r3, r3, #4
    add sp, r3
    pop {r7}
    mov r11, r7
    pop {r4, r5, r6, r7}
    pop {r1}
    = top sp+0 r1
    bx r1
.balign 4
1:  .word -2048

fn thumb_1_switch
    push {r4, lr}
    cmp r0, #1
    bhi 2f
    bl case_uqi
    = return sp+8 @-4
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2
1:  bl leaf
    = return sp+8 @-4
2:  pop {r4, pc}

fn thumb_1_far_branch
    push {r4, lr}
    sub sp, #8
    ldr r1, 3f
    cmp r0, #0
    beq 1f
    bl 2f
.balign 4
3:  .word 0xbd10bd10
1:  .rept 1100
    adds r0, #1
    .endr
4:  add sp, #8
    pop {r4, pc}
2:  bl leaf
    = return sp+16 @-4
    b 4b

fn landing_pad
    push {r4, lr}
    sub sp, #8
    bl leaf
    add sp, #8
    pop {r4, pc}
    mov r0, sp
    bl leaf
    = return sp+16 @-4
1:  bl endless
    .rept 16
    b 1b
    .endr
    bl leaf
    = return sp+16 @-4
    b 1b

fn saves_nothing_and_never_returns
    movw r0, #1
    movt r0, #1
    bl leaf
    = return Unknown
    udf #0

.balign 4
fn case_uqi
    push {r1}
    mov r1, lr
    lsrs r1, r1, #1
    lsls r1, r1, #1
    ldrb r1, [r1, r0]
    lsls r1, r1, #1
    add lr, r1
    pop {r1}
    bx lr
