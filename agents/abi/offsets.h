// The offsets and constants that assembly code and trampolines use. Static assertions beside each
// struct tie them to the C++ definitions.
//
// None of these may change. A leader sends its trampolines and its vDSO to followers and into
// recordings, with these values built in, and there they run against the agent of a later release.

#ifndef MVX_AGENTS_ABI_OFFSETS_H_
#define MVX_AGENTS_ABI_OFFSETS_H_

// NOLINTBEGIN(modernize-macro-to-enum): the assembler reads them too.

// Members of Slot, from the GS base: `frame` and `attention`.
#define MVX_SLOT_ENTRY 0
#define MVX_SLOT_SELF 8
#define MVX_SLOT_STACK_TOP 16
#define MVX_SLOT_PROGRAM_STACK 24
#define MVX_SLOT_ATTENTION 32

// Members of Slot::sync.
#define MVX_SYNC_CELL 48
#define MVX_SYNC_ENTER 64
#define MVX_SYNC_LEAVE 72
#define MVX_SYNC_ACCESS 80
#define MVX_SYNC_WRAPPER 88
#define MVX_SYNC_SPARE 96
#define MVX_SYNC_ROUTINE 104
// The vDSO's short cut for mutexes also uses these.
#define MVX_SYNC_WANTED 120
#define MVX_SYNC_HELD_OBJECT 132
#define MVX_SYNC_OBJECT_TIME 144
#define MVX_SYNC_HOLDER 168
#define MVX_SYNC_ADDRESS_MASK 176
#define MVX_SYNC_SHORT_CUT_END 184
#define MVX_SYNC_WALL 192
#define MVX_SYNC_RING 200

// Members of Slot::shm.
#define MVX_SHM_COPY 512
#define MVX_SHM_ACCESS 576
#define MVX_SHM_BULK 584
#define MVX_SHM_RCX 592
#define MVX_SHM_ADDRESS 600
#define MVX_SHM_RAX 608
#define MVX_SHM_RESUME 616

// Values of SectionKind and Resumption.
#define MVX_SECTION_MUTEX 1
#define MVX_SECTION_RUNTIME 8
#define MVX_SECTION_UNORDERED 9
#define MVX_RESUME_CHECKPOINT 1

// Values of SectionFrame::replaced beyond the tiers. The section holds only a mutex's clock; or it
// has passed that clock on, and has yet to wake the threads that sleep on it.
#define MVX_SECTION_ONLY_MUTEX 4
#define MVX_SECTION_PASSED_ON 5

// The sizes of SectionFrame, SegmentSite and BulkSite.
#define MVX_SECTION_FRAME_SIZE 96
#define MVX_SEGMENT_SITE_SIZE 20
#define MVX_BULK_SITE_SIZE 16

// How far the stand-in for pthread_once's routine lies before the vDSO's wrapper.
#define MVX_ONCE_STAND_IN 32

// NOLINTEND(modernize-macro-to-enum)

#endif  // MVX_AGENTS_ABI_OFFSETS_H_
