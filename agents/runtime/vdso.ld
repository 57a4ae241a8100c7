/* A shared object of one read-only segment whose file offsets equal its addresses. */
ENTRY(__mvx_section)
SECTIONS {
  . = SIZEOF_HEADERS;
  .hash : { *(.hash) } :text
  .gnu.hash : { *(.gnu.hash) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .gnu.version : { *(.gnu.version) }
  .gnu.version_d : { *(.gnu.version_d) }
  .dynamic : { *(.dynamic) } :text :dynamic
  .eh_frame_hdr : { *(.eh_frame_hdr) } :text :frames
  .eh_frame : { KEEP(*(.eh_frame)) } :text
  .text : { *(.text) }
  /DISCARD/ : { *(.note.*) *(.data) *(.bss) *(.got*) }
}
PHDRS {
  text PT_LOAD FLAGS(5) FILEHDR PHDRS;
  dynamic PT_DYNAMIC FLAGS(4);
  frames PT_GNU_EH_FRAME;
}
VERSION {
  LINUX_2.6 { global: *; };
}
