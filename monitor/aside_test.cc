#include "monitor/aside.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <memory>

#include "base/fiber/fiber.h"

namespace mvx {
namespace {

TEST(RunAside, LoopGoesOnWhileTheWorkIsStuck) {
  const std::unique_ptr<Bell> bell = *Bell::Create();
  const auto gate = std::make_shared<std::latch>(1);
  bool has_returned = false;
  const Fiber fiber([&] {
    RunAside(*bell, [gate] { gate->wait(); });
    has_returned = true;
  });
  Fiber::RunReady();
  EXPECT_FALSE(has_returned);

  const uint32_t count = bell->Count();
  gate->count_down();
  while (bell->Count() == count) bell->Wait(count, RunPage::kAsleep, std::chrono::seconds(1));
  Fiber::RunReady();
  EXPECT_TRUE(has_returned);
}

}  // namespace
}  // namespace mvx
