        .text
        .globl  _start
_start:
        sub     sp, sp, #16
        mov     r0, #0
        mov     r1, sp
        mov     r2, #16
        mov     r7, #3                  @ read
        svc     #0

        pop     {r7}
        pop     {r0, r1, r2}
        svc     #0

        rsbs    r0, r0, #0
        movlt   r0, #0
        mov     r7, #1                  @ exit
        svc     #0
