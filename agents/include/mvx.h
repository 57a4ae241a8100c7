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

#endif  // MVX_H_
