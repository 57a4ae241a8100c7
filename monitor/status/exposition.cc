#include "monitor/status/exposition.h"

#include <algorithm>
#include <utility>

#include "base/flags/flag_set.h"
#include "prometheus/text_serializer.h"
#include "proto/version.h"

namespace mvx {

using prometheus::MetricType;

Exposition::Exposition(const std::string& role) {
  AddGauge("mvx_build_info", "Always 1. The labels describe this process.", 1,
           {{"role", role}, {"version", kVersion}, {"protocol", std::to_string(kProtocolVersion)}});
}

prometheus::ClientMetric& Exposition::Add(const char* name, const char* help, MetricType type,
                                          Labels labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) family = families_.insert(family, {name, help, type, {}});
  prometheus::ClientMetric& sample = family->metric.emplace_back();
  sample.label = std::move(labels);
  return sample;
}

void Exposition::AddCounter(const char* name, const char* help, uint64_t value, Labels labels) {
  Add(name, help, MetricType::Counter, std::move(labels)).counter = {static_cast<double>(value)};
}

void Exposition::AddSeconds(const char* name, const char* help, double total, Labels labels) {
  Add(name, help, MetricType::Counter, std::move(labels)).counter = {total};
}

void Exposition::AddGauge(const char* name, const char* help, double value, Labels labels) {
  Add(name, help, MetricType::Gauge, std::move(labels)).gauge = {value};
}

void Exposition::AddHistogram(const char* name, const char* help, const Histogram& histogram) {
  Add(name, help, MetricType::Histogram, {}) = histogram.Collect();
}

void Exposition::AddCertificateExpiry(absl::Time expiry) {
  AddGauge("mvx_certificate_expiry_timestamp_seconds", "When this process's credentials expire.",
           static_cast<double>(absl::ToUnixSeconds(expiry)));
}

std::string Exposition::Text() const { return prometheus::TextSerializer().Serialize(families_); }

}  // namespace mvx
