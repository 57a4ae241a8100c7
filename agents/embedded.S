// The agent and the vDSO, as data of the monitors.

.macro embed name, file
        .section .rodata
        .globl \name\()_start, \name\()_end
        .balign 16
\name\()_start:
        .incbin "\file"
\name\()_end:
.endm

        embed mvx_agent, agents/agent.bin
        embed mvx_vdso, agents/vdso.bin

        .section .note.GNU-stack, "", @progbits
