// Where assembly code and trampolines find the sync agent's state, from the GS base. Trampolines
// travel to followers and into recordings, so these are part of the protocol.

#ifndef MVX_AGENTS_ABI_SYNC_OFFSETS_H_
#define MVX_AGENTS_ABI_SYNC_OFFSETS_H_

// NOLINTBEGIN(modernize-macro-to-enum): the assembler reads them too.
#define MVX_SYNC_CELL 48
#define MVX_SYNC_ENTER 64
#define MVX_SYNC_LEAVE 72
#define MVX_SYNC_ACCESS 80
#define MVX_SYNC_WRAPPER 88
#define MVX_SYNC_SPARE 96
#define MVX_SYNC_ROUTINE 104

// Only the vDSO's short cut for mutexes uses these, and only on the leader.
#define MVX_SYNC_ATTENTION 32
#define MVX_SYNC_WANTED 120
#define MVX_SYNC_HELD_OBJECT 132
#define MVX_SYNC_OBJECT_TIME 144
#define MVX_SYNC_HOLDER 168
#define MVX_SYNC_ADDRESS_MASK 176
#define MVX_SYNC_SHORT_CUT_END 184
#define MVX_SYNC_WALL 192
#define MVX_SYNC_RING 200
// Values of SectionFrame::replaced beyond the tiers: the section has only a mutex's clock, and that
// has been passed on but threads sleep on it.
#define MVX_SECTION_ONLY_MUTEX 4
#define MVX_SECTION_PASSED_ON 5

// Values of SectionKind and Resumption.
#define MVX_SECTION_MUTEX 1
#define MVX_SECTION_RUNTIME 8
#define MVX_SECTION_UNORDERED 9
#define MVX_RESUME_CHECKPOINT 1
// The size of a SectionFrame.
#define MVX_SECTION_FRAME_SIZE 96
// How far the stand-in for pthread_once's routine lies before the wrapper.
#define MVX_ONCE_STAND_IN 32
// NOLINTEND(modernize-macro-to-enum)

#endif  // MVX_AGENTS_ABI_SYNC_OFFSETS_H_
