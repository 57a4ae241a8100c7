#ifndef MVX_MONITOR_STATUS_EXPOSITION_H_
#define MVX_MONITOR_STATUS_EXPOSITION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "monitor/status/histogram.h"
#include "prometheus/metric_family.h"

namespace mvx {

// The answer to one scrape.
class Exposition {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Begins with mvx_build_info.
  explicit Exposition(const std::string& role);

  // Each method adds one sample. Samples with the same name may be added in any order.
  void AddCounter(const char* name, const char* help, uint64_t value, Labels labels = {});
  void AddSeconds(const char* name, const char* help, double total, Labels labels);
  void AddGauge(const char* name, const char* help, double value, Labels labels = {});
  void AddHistogram(const char* name, const char* help, const Histogram& histogram);
  void AddCertificateExpiry(absl::Time expiry);

  std::string Text() const;

 private:
  prometheus::ClientMetric& Add(const char* name, const char* help, prometheus::MetricType type,
                                Labels labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_EXPOSITION_H_
