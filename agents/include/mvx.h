// What a program can tell mvx about itself. It needs no library, and natively all of it does
// nothing: each request is a no-op instruction that mvx finds in the program's code.

#ifndef MVX_H_
#define MVX_H_

// The no-op: `nopl DISPLACEMENT(%rax)`, whose displacement is "mvx" and one letter.
#define MVX_MARK(letter) ".byte 0x0f, 0x1f, 0x80\n\t.ascii \"mvx" letter "\"\n\t"

// For the parallel thread modes. Stretches between these two calls that name the same variable run
// one at a time, and in the same order in every variant. Put them around each access to a hand-made
// primitive. A stretch should be short, must not wait for another thread, and cannot contain
// another.
static __inline__ void mvx_sync_begin(const volatile void* variable) {
  __asm__ __volatile__(MVX_MARK("b") : : "D"(variable) : "memory");
}

static __inline__ void mvx_sync_end(void) { __asm__ __volatile__(MVX_MARK("e") : : : "memory"); }

// For partial execution. The marks claim the registers, or the compiler would load addresses early
// and carry them into the gate, where they need the profile; vector registers are never translated.
#define MVX_GENERAL_CLOBBERS                                                                  \
  "memory", "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", \
      "r14", "r15"
#if defined(__AVX512F__)
#define MVX_WIDE_CLOBBERS                                                                       \
  , "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",   \
      "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k1", "k2", "k3", "k4", "k5", "k6", \
      "k7"
#else
#define MVX_WIDE_CLOBBERS
#endif
#if defined(__SSE__)
#define MVX_GATE_CLOBBERS                                                                       \
  MVX_GENERAL_CLOBBERS, "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
      "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15" MVX_WIDE_CLOBBERS
#else
#define MVX_GATE_CLOBBERS MVX_GENERAL_CLOBBERS
#endif
// The marks have to stand in the caller's own frame.
#define MVX_IN_CALLER static __inline__ __attribute__((__always_inline__))

// Under `--partial mvx_enter`, followers run between these two calls. Pairs may nest.
MVX_IN_CALLER void mvx_enter(void) { __asm__ __volatile__(MVX_MARK("[") : : : MVX_GATE_CLOBBERS); }
MVX_IN_CALLER void mvx_exit(void) { __asm__ __volatile__(MVX_MARK("]") : : : MVX_GATE_CLOBBERS); }

// Inside a gate, the leader alone runs what stands between these two, as a call of a trusted
// callee.
MVX_IN_CALLER void mvx_trusted_begin(void) {
  __asm__ __volatile__(MVX_MARK("(") : : : MVX_GATE_CLOBBERS);
}
MVX_IN_CALLER void mvx_trusted_end(void) {
  __asm__ __volatile__(MVX_MARK(")") : : : MVX_GATE_CLOBBERS);
}

// From now on, pointers to this function, or into this global object, are translated for followers
// as if the profile had them. Inside a gate it does nothing: the pointer could come from the input.
#define mvx_declare_pointer(pointer) \
  __asm__ __volatile__(MVX_MARK("p") : : "D"((__UINTPTR_TYPE__)(pointer)) : "memory")

#endif  // MVX_H_
