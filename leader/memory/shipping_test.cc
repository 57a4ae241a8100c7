#include "leader/memory/shipping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "agents/embedded.h"
#include "base/files.h"
#include "base/sha256.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

constexpr Range kWholeFile = {0, ~uint64_t{0}};

class ShipperTest : public testing::Test {
 protected:
  void Write(std::string_view bytes) {
    ASSERT_EQ(pwrite(file_.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }

  absl::StatusOr<Shipment> Prepare(Range part, bool is_protected = false) {
    return shipper_.Prepare(UniqueFd(dup(file_.get())), "/home/a/file", part, is_protected);
  }

  static std::string ContentOf(const MappedFile& file) {
    return ReadAt(file.fd.get(), 0, size_t{1} << 20).value();
  }

  const UniqueFd file_{memfd_create("file", 0)};
  FileTable files_;
  Shipper shipper_{files_, [](const auto& work) { work(); }};
};

TEST_F(ShipperTest, SendsTheMappedPartOfDataAndKeepsItFromCaches) {
  Write("secret data");
  const Shipment shipment = Prepare(Span(7, kPageSize)).value();
  Write("SECRET DATA");
  EXPECT_EQ(shipment.file.content(), "data");
  EXPECT_EQ(shipment.file.sha256(), "");
  EXPECT_EQ(ContentOf(*shipment.snapshot), "data");
}

TEST_F(ShipperTest, NamesAProtectedFileByItsHashAndMapsItAsItIs) {
  Write(VdsoImage());
  const Shipment shipment = Prepare(kWholeFile, true).value();
  EXPECT_EQ(shipment.file.sha256(), Sha256(VdsoImage()));
  EXPECT_EQ(shipment.file.content(), "");
  EXPECT_EQ(shipment.snapshot, nullptr);
  EXPECT_NE(files_.ByHash(shipment.file.sha256()), nullptr);
}

TEST_F(ShipperTest, TakesANewSnapshotOfCodeThatHasChanged) {
  std::string code(VdsoImage());
  Write(code);
  const Shipment before = Prepare(kWholeFile).value();
  code.back() ^= 1;
  Write(code);
  const Shipment after = Prepare(kWholeFile).value();
  EXPECT_EQ(ContentOf(*before.snapshot), VdsoImage());
  EXPECT_EQ(ContentOf(*after.snapshot), code);
  EXPECT_EQ(after.file.sha256(), Sha256(code));
}

TEST_F(ShipperTest, RefusesMoreThanItsLimitButShipsAPartOfSuchAFile) {
  ASSERT_EQ(ftruncate(file_.get(), kMaxShipment + 1), 0);
  EXPECT_TRUE(absl::IsResourceExhausted(Prepare(kWholeFile).status()));
  EXPECT_EQ(Prepare(Span(0, kPageSize)).value().file.content().size(), kPageSize);
}

TEST(AddFixesTest, PokesOnlyPrivateCodeThatHoldsTheWholeFix) {
  Shipment shipment;
  shipment.offset = kPageSize;
  shipment.fixes = {{kPageSize - 1, "ab"}, {kPageSize + 5, "cd"}, {2 * kPageSize - 1, "ef"}};
  wire::Mapping mapping;
  mapping.set_address(0x10000);
  mapping.set_size(kPageSize);
  mapping.set_protection(PROT_READ);
  AddFixes(shipment, mapping);
  EXPECT_EQ(mapping.pokes_size(), 0);

  mapping.set_protection(PROT_READ | PROT_EXEC);
  AddFixes(shipment, mapping);
  ASSERT_EQ(mapping.pokes_size(), 1);
  EXPECT_EQ(mapping.pokes(0).address(), 0x10005);
  EXPECT_EQ(mapping.pokes(0).bytes(), "cd");
}

}  // namespace
}  // namespace mvx
