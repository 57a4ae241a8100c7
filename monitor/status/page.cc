#include "monitor/status/page.h"

#include <cmath>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/flags/flag_set.h"
#include "base/log.h"

namespace mvx {
namespace {

constexpr char kHead[] = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="5">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8885 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.4em; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 1.05em; margin: 1.6em 0 .3em }
.health { padding: .5em .8em; border-left: 5px solid var(--c); background: #8882 }
.good { --c: #1a9850 } .degraded { --c: #e69f00 } .bad { --c: #d73027 }
.table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3em 1em .3em 0; border-bottom: 1px solid var(--rule) }
td { white-space: nowrap } th, footer, .none { opacity: .7; font-weight: normal }
svg { width: 100% } svg text { fill: currentColor; opacity: .7; font-size: 13px }
svg line { stroke: var(--rule) }
svg path { fill: none; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }
.key { margin-right: 1.5em; white-space: nowrap } footer { margin-top: 2em; font-size: .9em }
</style>
)";

// The lines' colours differ for any kind of colour vision, on a light or a dark ground.
constexpr const char* kColours[] = {"#0072b2", "#e69f00", "#009e73",
                                    "#cc79a7", "#56b4e9", "#d55e00"};

// The chart's plotting area, within a picture of 900 by 200.
constexpr double kLeft = 70, kRight = 885, kTop = 10, kBottom = 175;

std::string Text(const std::string& bytes) {
  return absl::StrReplaceAll(Printable(bytes),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Cells(const Page::Row& row, const char* tag) {
  std::string html = "<tr>";
  for (const std::string& cell : row) absl::StrAppend(&html, "<", tag, ">", Text(cell));
  return html + "\n";
}

// The next number of the form 1, 2 or 4 times a power of ten, whose half is round too.
double RoundUp(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double step : {1, 2, 4}) {
    if (value <= step * power) return step * power;
  }
  return 10 * power;
}

std::string Path(const History& history, double top) {
  std::string path;
  size_t second = History::kSeconds - history.values().size();
  bool joined = false;
  for (const double value : history.values()) {
    const double x = kLeft + (kRight - kLeft) * static_cast<double>(++second) / History::kSeconds;
    if (!std::isnan(value)) {
      absl::StrAppendFormat(&path, "%c%.1f %.1f", joined ? 'L' : 'M', x,
                            kBottom - (kBottom - kTop) * value / top);
    }
    joined = !std::isnan(value);
  }
  return path;
}

}  // namespace

Page::Page(const std::string& title, const Health& health) {
  constexpr const char* kClasses[] = {"good", "degraded", "bad"};
  html_ = absl::StrCat(kHead, "<title>", Text(title), "</title>\n<h1>", Text(title),
                       "</h1>\n<p class=\"health ", kClasses[static_cast<int>(health.level)], "\">",
                       Text(health.summary), "</p>\n");
}

void Page::AddTable(const std::string& heading, const Row& columns, const std::vector<Row>& rows) {
  absl::StrAppend(&html_, "<h2>", Text(heading), "</h2>\n");
  if (rows.empty()) return absl::StrAppend(&html_, "<p class=\"none\">None</p>\n");
  absl::StrAppend(&html_, "<div class=\"table\"><table>\n", Cells(columns, "th"));
  for (const Row& row : rows) html_ += Cells(row, "td");
  html_ += "</table></div>\n";
}

void Page::AddChart(const std::string& heading, const std::string& unit, double least_top,
                    const std::vector<Line>& lines) {
  double top = least_top;
  for (const Line& line : lines) {
    for (const double value : line.history->values()) top = std::fmax(top, value);
  }
  top = RoundUp(top);

  absl::StrAppendFormat(&html_,
                        R"(<h2>%s</h2><svg viewBox="0 0 900 200" role="img" aria-label="%s">)",
                        Text(heading), Text(heading));
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = kBottom - (kBottom - kTop) * share;
    absl::StrAppendFormat(&html_, R"(<line x1="%g" x2="%g" y1="%g" y2="%g"/>)", kLeft, kRight, y,
                          y);
    absl::StrAppendFormat(&html_, R"(<text x="%g" y="%g" text-anchor="end">%g %s</text>)",
                          kLeft - 6, y + 4, top * share, Text(unit));
  }
  for (size_t ago = 0; ago <= History::kSeconds; ago += 60) {
    absl::StrAppendFormat(&html_, R"(<text x="%g" y="195" text-anchor="middle">%s</text>)",
                          kRight - (kRight - kLeft) * static_cast<double>(ago) / History::kSeconds,
                          ago == 0 ? "now" : absl::StrCat(ago / 60, " min ago"));
  }
  std::string keys;
  for (size_t i = 0; i < lines.size(); ++i) {
    const char* colour = kColours[i % std::size(kColours)];
    absl::StrAppendFormat(&html_, "\n<path stroke=\"%s\" d=\"%s\"/>", colour,
                          Path(*lines[i].history, top));
    absl::StrAppendFormat(&keys, R"(<span class="key"><b style="color:%s">&#9632;</b> %s</span> )",
                          colour, Text(lines[i].name));
  }
  absl::StrAppend(&html_, "</svg>\n<div>", keys, "</div>\n");
}

std::string Page::Html() const {
  return absl::StrCat(html_, "<footer>mvx ", kVersion, " &middot; ", Moment(absl::Now()),
                      R"( &middot; <a href="metrics">metrics</a>)",
                      R"( &middot; <a href="healthz">healthz</a></footer></html>)", "\n");
}

std::string Page::Moment(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", time, absl::UTCTimeZone());
}

}  // namespace mvx
