// Settings that a monitor needs under ASan, also when no test has started it.

const char* __asan_default_options(void) {  // NOLINT: ASan chooses the name.
  // ASan would lower the limit on core files, and the protected program would inherit that.
  return "disable_coredump=0:"
         // Fibers would share ASan's store of returned frames, and free one another's.
         "detect_stack_use_after_return=0";
}
