        .text
        .globl  _start
_start:
        sub     $16, %esp
        mov     $0, %ebx
        mov     %esp, %ecx
        mov     $16, %edx
        mov     $3, %eax                # read
        int     $0x80

        pop     %eax
        pop     %ebx
        pop     %ecx
        pop     %edx
        int     $0x80

        mov     $0, %ebx
        neg     %eax
        cmovg   %eax, %ebx
        mov     $1, %eax                # exit
        int     $0x80
