// Exceptions that are caught within a gate, that leave it, and that come from a trusted callee.

#include <stdexcept>
#include <string>

#include "tests/partial/guests/gates.h"

namespace {

struct Cleanup {
  ~Cleanup() {
    Inside(1);
    Show(value);
  }
  int value;
};

SEPARATE void Throw(int way) {
  if (way % 2 == 0) throw std::invalid_argument("caught in the gate");
  throw std::out_of_range("caught in main");
}

}  // namespace

SEPARATE void Trusted(int way) {
  Outside();
  Throw(way);
}

namespace parser {

SEPARATE size_t Gate(int way, const std::string& text) {
  const Cleanup cleanup = {way};
  try {
    (way < 2 ? Throw : Trusted)(way);
  } catch (const std::invalid_argument& error) {
    if (way == 2) Inside(2);
    Show(Sum(error.what(), strlen(error.what())));
  }
  return text.size();
}

}  // namespace parser

static SEPARATE size_t Call(int way) { return parser::Gate(way, std::string(40 + way, 'x')) + 1; }

int main() {
  int caught = 0;
  for (int round = 0; round < 8; ++round) {
    try {
      CHECK(Call(round % 4) == 41U + round % 4);
    } catch (const std::out_of_range&) {
      ++caught;
    }
    Outside();
  }
  CHECK(caught == 4);
  return Done();
}
