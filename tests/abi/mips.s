# n32 or o32: the assembler is given that ABI's numbers of read and exit.
        .text
        .globl  __start
__start:
        addiu   $sp, $sp, -64
        li      $a0, 0
        addiu   $a1, $sp, 32
        li      $a2, 16
        li      $v0, READ
        syscall

        lw      $a0, 36($sp)
        lw      $a1, 40($sp)
        lw      $a2, 44($sp)
        lw      $v0, 32($sp)
        syscall

        move    $a0, $v0
        bnez    $a3, 1f                 # a3 says whether v0 is an errno
        li      $a0, 0
1:      li      $v0, EXIT
        syscall
