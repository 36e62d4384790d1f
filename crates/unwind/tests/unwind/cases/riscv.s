fn _start
    andi sp, sp, -16
    call plain
    = return Root
    ebreak

fn plain
    addi sp, sp, -16
    = top sp+16 link
    sd ra, 8(sp)
    jalr a5
    = return sp+16 @-8
    ld ra, 8(sp)
    = return NotCaller
    addi sp, sp, 16
    = top sp+0 link
    ret

fn leaf
    = top sp+0 link
    ret

fn large_frame
    addi sp, sp, -2032
    sd ra, 2024(sp)
    li t0, -100000
    add sp, sp, t0
.option push
.option norelax
    call leaf
    = return sp+102032 @-8
    li t0, 100000
    add sp, sp, t0
    ld ra, 2024(sp)
    addi sp, sp, 2032
    tail plain
.option pop

fn variable_frame
    addi sp, sp, -32
    sd s0, 16(sp)
    sd ra, 24(sp)
    addi s0, sp, 32
    sub sp, sp, a0
    call leaf
    = return fp+0 @-8
    addi sp, s0, -32
    ld ra, 24(sp)
    ld s0, 16(sp)
    = top sp+32 @-8
    addi sp, sp, 32
    ret

fn table_with_no_frame
    li a5, 1
    bltu a5, a0, 1f
    lla a4, 3f
    slli a0, a0, 2
    add a0, a0, a4
    lw a5, 0(a0)
    add a5, a5, a4
    jr a5
1:  ret
2:  li a0, 7
    = top sp+0 link
    ret
.section .rodata
3:  .word 1b - 3b, 2b - 3b
.text

fn loop_entered_by_a_jump
    j 2f
1:  addi a0, a0, -1
    = top sp+0 link
2:  bnez a0, 1b
    ret

fn millicode_frame
    jal t0, save
    call leaf
    = return sp+16 @-8
    tail restore

fn never_returns
    addi sp, sp, -48
    sd ra, 40(sp)
    call plain
    = return sp+48 @-8

fn starts_the_program
    addi sp, sp, -16
    sd ra, 8(sp)
    call leaf
    = return BeyondRoot
    sw zero, 0(a0)
    mv sp, s2
    jr a5

fn plt_stub
    auipc t3, 2
    ld t3, 16(t3)
    = top sp+0 link
    jalr t1, t3
    nop

fn save
    addi sp, sp, -16
    sd ra, 8(sp)
    jr t0

fn restore
    = top sp+16 @-8
    ld ra, 8(sp)
    addi sp, sp, 16
    ret
