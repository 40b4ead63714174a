# Few kernels can load an x32 program, yet all pass its calls to seccomp. So this is an x86-64
# program, and the number that it reads carries the x32 bit.
        .text
        .globl  _start
_start:
        sub     $16, %rsp
        mov     $0, %edi
        mov     %rsp, %rsi
        mov     $16, %edx
        mov     $0, %eax                # read
        syscall

        mov     (%rsp), %eax
        mov     4(%rsp), %edi
        mov     8(%rsp), %esi
        mov     12(%rsp), %edx
        syscall

        mov     $0, %edi
        neg     %eax
        cmovg   %eax, %edi
        mov     $60, %eax               # exit
        syscall
