// Code that turns an address into something that the program shows.

#ifndef MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_
#define MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace mvx {

// Bytes that replace an ELF file's own wherever it is mapped as code, in every variant.
struct CodeFix {
  uint64_t offset = 0;
  std::string bytes;
};

// glibc's mkstemp and its kin make their first name from the clock and the address of a local
// variable, divided by 16, which they multiply by a constant. Variants' stacks lie a multiple of
// 2^36 apart, so with the constant shifted up by 32 bits the difference drops out of the product.
// The name keeps 32 bits of clock and address, and every later attempt uses getrandom as before.
//
// Returns that change if the file is such a glibc.
std::vector<CodeFix> FindAddressSeeds(int fd);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_
