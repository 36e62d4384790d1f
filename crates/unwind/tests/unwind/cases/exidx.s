@ Functions that start with an invalid instruction can be unwound by their tables alone.
.syntax unified
.arm
.fpu vfpv3
fn _start
.fnstart
.cantunwind
    bl inline_entry
    = return Root
.fnend

fn inline_entry
.fnstart
.save {r4, lr}
.pad #16
    = top sp+0 link
    push {r4, lr}
    = top sp+8 @-4
    sub sp, sp, #16
    bl inline_entry
    = return sp+24 @-4
    add sp, sp, #16
    = top sp+8 @-4
    pop {r4, pc}
.fnend

fn inherits_the_entry_before
    push {r4, r5, r6, lr}
    = top sp+16 @-4
    bl inline_entry
    = return sp+16 @-4
    pop {r4, r5, r6, pc}

fn cannot_unwind
.fnstart
.cantunwind
    push {r3, lr}
    = top sp+8 @-4
    bl inline_entry
    = return sp+8 @-4
    pop {r3, pc}
.fnend

fn long_entry
.fnstart
.save {r0-r3}
.save {r4-r11, lr}
.vsave {d8-d15}
.pad #100000
    .word 0xf0000000
    bl inline_entry
    = return sp+100116 @-20
    udf #0
.fnend

fn frame_pointer_and_personality
.fnstart
.personality __aeabi_unwind_cpp_pr0
.save {fp, lr}
.setfp fp, sp, #4
.pad #8
    .word 0xf0000000
    bl inline_entry
    = return fp+4 @-4
    udf #0
.handlerdata
.word 0
.fnend

fn saves_sp
.fnstart
.save {fp, sp, lr}
    .word 0xf0000000
    bl inline_entry
    = return [sp+4] @sp+8
    udf #0
.fnend

fn refuses
.fnstart
.unwind_raw 0, 0x80, 0x00
    .word 0xf0000000
    bl inline_entry
    = return Unknown
    udf #0
.fnend

fn __aeabi_unwind_cpp_pr0
fn __aeabi_unwind_cpp_pr1
    bx lr
