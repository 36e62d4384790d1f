.set noreorder
.option pic0
fn _start
    jal plain
    nop
1:  b 1b
    nop

.set mips16
fn plain
    save 32, $ra, $16-$17
    jal leaf
    nop
    = return sp+32 @-4
    jalrc $2
    = return sp+32 @-4
    restore 32, $ra, $16-$17
    = top sp+0 link
    jrc $ra

.balign 4
fn leaf
    addiu $2, $4, 1
    = top sp+0 link
    jr $ra
    nop

.balign 4
fn extended_save
    save $4-$5, 1024, $ra, $16-$23, $30
    addiu $sp, -8000
    jalr $2
    nop
    = return sp+9024 @-4
    addiu $sp, 8000
    restore 1024, $ra, $16-$23, $30
    jrc $ra

.balign 4
fn variable_frame
    save 32, $ra, $17
    addiu $17, $sp, 16
    move $2, $sp
    subu $2, $2, $4
    move $sp, $2
    jal leaf
    nop
    = return fp+16 @-4
    move $sp, $17
    restore 16, $ra, $17
    jrc $ra

.balign 4
fn table_and_pool
    save 24, $ra
    sltiu $4, 2
    bteqz 2f
    sll $4, $4, 1
    la $3, 0f
    addu $4, $3, $4
    lh $4, 0($4)
    addu $3, $3, $4
    jrc $3
.balign 4
0:  .half 1f - 0b, 2f - 0b
1:  lw $4, 3f
    jal leaf
    nop
    = return sp+24 @-4
2:  restore 24, $ra
    jrc $ra
.balign 4
3:  .word 0x64c464c4

fn table_with_no_range_check
    save 24, $ra
    beqz $5, 2f
    la $3, 0f
    addu $4, $3, $4
    lh $4, 0($4)
    addu $3, $3, $4
    jrc $3
.balign 4
0:  .half 1f - 0b
2:  addiu $2, $sp, 16
    jal leaf
    nop
    = return sp+24 @-4
1:  restore 24, $ra
    jrc $ra

.balign 4
fn without_save
    addiu $sp, -24
    sw $ra, 20($sp)
    jal leaf
    nop
    = return sp+24 @-4
    lw $7, 20($sp)
    jr $7
    addiu $sp, 24
