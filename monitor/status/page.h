#ifndef MVX_MONITOR_STATUS_PAGE_H_
#define MVX_MONITOR_STATUS_PAGE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace mvx {

struct Health {
  enum class Level : uint8_t { kGood, kDegraded, kBad };

  Level level = Level::kGood;
  std::string summary;
};

// The recent values of a quantity, one a second.
class History {
 public:
  static constexpr size_t kSeconds = 300;

  void Add(double value) {
    if (values_.size() == kSeconds) values_.pop_front();
    values_.push_back(value);
  }
  // Oldest first. A NaN leaves a gap.
  const std::deque<double>& values() const { return values_; }

 private:
  std::deque<double> values_;
};

// The status page: one HTML file with no script, which reloads itself. It escapes all it is given.
class Page {
 public:
  using Row = std::vector<std::string>;
  struct Line {
    std::string name;
    const History* history = nullptr;
  };

  Page(const std::string& title, const Health& health);

  // A table without rows is shown as "None".
  void AddTable(const std::string& heading, const Row& columns, const std::vector<Row>& rows);
  // The vertical axis reaches at least `least_top`, so that noise does not look like an event.
  void AddChart(const std::string& heading, const std::string& unit, double least_top,
                const std::vector<Line>& lines);

  std::string Html() const;

  // A time, for a cell.
  static std::string Moment(absl::Time time);

 private:
  std::string html_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_PAGE_H_
