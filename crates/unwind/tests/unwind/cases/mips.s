.set noreorder
.set noat
.option pic0
fn _start
    bal 1f
    move $fp, $0
    .word 0, 0
1:  lw $gp, 0($ra)
    = top Root
    jal plain
    nop
    = return Root
2:  b 2b
    nop

fn plain
    lui $gp, 1
    addiu $gp, $gp, 4
    = top sp+0 link
    addu $gp, $gp, $t9
    addiu $sp, $sp, -32
    = top sp+32 link
    sw $ra, 28($sp)
    jalr $t9
    nop
    = return sp+32 @-4
    lw $ra, 28($sp)
    = return NotCaller
    = top sp+32 @-4
    jr $ra
    addiu $sp, $sp, 32

fn leaf
    = top sp+0 link
    jr $ra
    move $v0, $0

fn early_return_before_the_prologue
    bnez $a0, 1f
    nop
    = top sp+0 link
    jr $ra
    nop
1:  addiu $sp, $sp, -24
    sw $ra, 20($sp)
    jal leaf
    nop
    = return sp+24 @-4
    lw $ra, 20($sp)
    j plain
    addiu $sp, $sp, 24

fn large_frame
    addiu $sp, $sp, -32752
    li $v1, 0x10000
    ori $v1, $v1, 16
    sw $ra, 32748($sp)
    jal leaf
    subu $sp, $sp, $v1
    = return sp+98304 @-4
    li $t0, 0x10010
    addu $sp, $sp, $t0
    lw $ra, 32748($sp)
    jr $ra
    addiu $sp, $sp, 32752

fn alloca_in_a_delay_slot
    addiu $sp, $sp, -32
    sw $fp, 24($sp)
    sw $ra, 28($sp)
    move $fp, $sp
    jal leaf
    subu $sp, $sp, $a0
    = return fp+32 @-4
    move $sp, $fp
    lw $ra, 28($sp)
    lw $fp, 24($sp)
    = top sp+32 @-4
    jr $ra
    addiu $sp, $sp, 32

# The kernel does not keep the frame pointer for a sample that is taken in a system call.
fn system_call_with_a_frame_pointer
    addiu $sp, $sp, -8
    sw $fp, 0($sp)
    move $fp, $sp
    addiu $sp, $sp, -32
    syscall
    = top sp+40 link
    move $sp, $fp
    lw $fp, 0($sp)
    jr $ra
    addiu $sp, $sp, 8

fn likely_branch
    addiu $sp, $sp, -8
    beqzl $a0, 1f
    addiu $sp, $sp, 8
    = top sp+8 link
    addiu $sp, $sp, 8
1:  nop
    = top sp+0 link
    jr $ra
    nop

fn table_with_no_frame
    sltiu $v0, $a0, 2
    beqz $v0, 1f
    sll $a0, $a0, 2
    lui $v0, %hi(3f)
    addu $v0, $v0, $a0
    lw $v0, %lo(3f)($v0)
    jr $v0
    nop
1:  jr $ra
    nop
    = top sp+0 link
2:  jr $ra
    li $v0, 7
.section .rodata
3:  .word 1b, 2b
.text

fn computed_goto
    addiu $sp, $sp, -24
    sw $ra, 20($sp)
1:  lw $v0, 0($a0)
    jr $v0
    nop
    jal leaf
    nop
    = return sp+24 @-4
    b 1b
    nop

fn call_that_never_returns
    addiu $sp, $sp, -40
    sw $ra, 36($sp)
    jal plain
    nop
    = return sp+40 @-4

fn wrapper
    lw $t9, 0($a0)
    = top sp+0 link
    jr $t9
    nop

fn profiled
    addiu $sp, $sp, -24
    sw $ra, 20($sp)
    move $at, $ra
    jal leaf
    addiu $sp, $sp, -8
    = return sp+32 @-4
    jal leaf
    nop
    = return sp+24 @-4
    lw $ra, 20($sp)
    jr $ra
    addiu $sp, $sp, 24

fn lazy_binding_stub
    lw $t9, -32752($gp)
    = top sp+0 link
    move $t7, $ra
    jalr $t9
    li $t8, 5

fn clone
    addiu $sp, $sp, -32
    li $v0, 4120
    syscall
    beqz $v0, 1f
    nop
    jr $ra
    addiu $sp, $sp, 32
1:  lw $t9, 0($sp)
    jalr $t9
    nop
    = return Root
    li $v0, 4001
    syscall
