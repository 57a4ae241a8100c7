#include "leader/evidence/folder.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <vector>

namespace mvx {
namespace {

// Each incident gets 100 bytes.
std::vector<EvidenceFolder::Place> Fill(const std::string& name, uint64_t max_size) {
  const EvidenceFolder folder = EvidenceFolder::Open(testing::TempDir() + name, max_size).value();
  std::vector<EvidenceFolder::Place> places;
  for (int second = 0; second < 8; ++second) {
    places.push_back(folder.Add(absl::FromUnixSeconds(second)).value());
    std::ofstream(places.back().path + "/leader.core") << std::string(100, '.');
  }
  return places;
}

TEST(EvidenceFolderTest, MakesRoomAfterTheFirstIncidents) {
  std::string left;
  for (const EvidenceFolder::Place& place : Fill("/roomy", 550)) {
    EXPECT_TRUE(place.has_room_for_cores);
    left += std::filesystem::exists(place.path) ? 'x' : '-';
  }
  EXPECT_EQ(left, "xxxx--xx");
}

TEST(EvidenceFolderTest, TakesNoCoresOnceTheFirstIncidentsFillIt) {
  const std::vector<EvidenceFolder::Place> places = Fill("/tight", 250);
  EXPECT_TRUE(places[2].has_room_for_cores);
  EXPECT_FALSE(places[3].has_room_for_cores);
  EXPECT_TRUE(std::filesystem::exists(places[0].path));
}

TEST(EvidenceFolderTest, NeverUsesAFolderTwice) {
  const EvidenceFolder folder = EvidenceFolder::Open(testing::TempDir() + "/twice").value();
  const std::string first = folder.Add(absl::UnixEpoch())->path;
  EXPECT_LT(first, folder.Add(absl::UnixEpoch())->path);
}

}  // namespace
}  // namespace mvx
