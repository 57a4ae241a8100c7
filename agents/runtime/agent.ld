/* One flat piece of read-only code and data, with the header first. */
ENTRY(entry)
SECTIONS {
  . = 0;
  .text : {
    /* SegmentTable::kOffset, SealedPolicy::kOffset and kShmHeaderOffset. */
    HIDDEN(segment_table = . + 0x200000);
    KEEP(*(.header))
    . = 96;
    HIDDEN(sealed_policy = .);
    . = 128;
    KEEP(*(.header.shm))
    *(.text .text.*) *(.rodata .rodata.*)
  }
  .unwanted : { *(.data .data.* .bss .bss.* .tdata .tbss .got .init_array) }
  .relocations : { *(.rela.*) }
  /DISCARD/ : { *(.eh_frame*) *(.note.*) *(.comment) }
}
ASSERT(SIZEOF(.text) <= 0x100000, "The agent must end before Zone::kernel_vdso.")
ASSERT(SIZEOF(.unwanted) == 0, "The agent must have no writable data.")
ASSERT(SIZEOF(.relocations) == 0, "The agent must need no relocation.")
