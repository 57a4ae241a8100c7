#include "base/fiber/fiber.h"

#include <memory>
#include <string>

#include "gtest/gtest.h"

namespace mvx {

namespace {

TEST(FiberTest, RunsUntilItParksAndGoesOnWhenWoken) {
  std::string trail;
  Fiber fiber([&] {
    trail += 'a';
    Fiber::Park();
    trail += 'b';
  });
  EXPECT_TRUE(Fiber::RunReady());
  EXPECT_FALSE(Fiber::RunReady());
  EXPECT_EQ(trail, "a");
  fiber.Wake();
  Fiber::RunReady();
  EXPECT_EQ(trail, "ab");
}

TEST(FiberTest, SeesAConditionThatAnotherFiberMeets) {
  bool met = false;
  bool seen = false;
  const Fiber waiter([&] {
    Fiber::Until([&] { return met; });
    seen = true;
  });
  const Fiber setter([&] { met = true; });
  Fiber::RunReady();
  EXPECT_TRUE(seen);
}

TEST(FiberTest, DestructionUnwindsTheBody) {
  std::weak_ptr<int> held;
  auto fiber = std::make_unique<Fiber>([&] {
    const auto local = std::make_shared<int>();
    held = local;
    Fiber::Until([] { return false; });
  });
  Fiber::RunReady();
  EXPECT_FALSE(held.expired());
  fiber.reset();
  EXPECT_TRUE(held.expired());
  EXPECT_FALSE(Fiber::RunReady());
}

}  // namespace

}  // namespace mvx
