// What assembly code and trampolines know of the shared-memory agent. Trampolines travel to
// followers and into recordings, so these are part of the protocol.

#ifndef MVX_AGENTS_ABI_SHM_OFFSETS_H_
#define MVX_AGENTS_ABI_SHM_OFFSETS_H_

// NOLINTBEGIN(modernize-macro-to-enum): the assembler reads them too.
// Members of ShmState, from the GS base.
#define MVX_SHM_COPY 512
#define MVX_SHM_ACCESS 576
#define MVX_SHM_BULK 584
#define MVX_SHM_RCX 592
#define MVX_SHM_ADDRESS 600
#define MVX_SHM_RAX 608
#define MVX_SHM_RESUME 616

// The sizes of a SegmentSite and of a BulkSite.
#define MVX_SEGMENT_SITE_SIZE 20
#define MVX_BULK_SITE_SIZE 16
// NOLINTEND(modernize-macro-to-enum)

#endif  // MVX_AGENTS_ABI_SHM_OFFSETS_H_
