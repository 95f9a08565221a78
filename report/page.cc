#include "report/page.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/text.h"
#include "report/names.h"
#include "report/terminal_text.h"

namespace stackpoll {
namespace {

// Rows under this share are left to -v.
constexpr double kNegligible = 0.005;

std::string Percent(double tenths) {
  return tenths >= 1000 ? "100" : fmt::format("{:.1f}", std::max(tenths, 0.0) / 10);
}

std::string Point(const Share& share) {
  const double tenths = std::round(share.fraction * 1000);
  // Only a share that is exactly all or nothing reads as that.
  if (tenths == 0 && share.fraction > 0) return "<0.1%";
  return Percent(tenths >= 1000 && share.fraction < 1 - 1e-9 ? 999 : tenths) + "%";
}

std::string Low(const Share& share) { return Percent(std::floor(share.low * 1000 + 1e-9)); }
std::string High(const Share& share) { return Percent(std::ceil(share.high * 1000 - 1e-9)); }

std::string_view Escape(Page::Style style) {
  switch (style) {
    case Page::Style::kBold:
      return "\x1b[1m";
    case Page::Style::kDim:
      return "\x1b[2m";
    case Page::Style::kAccent:
      return "\x1b[36m";
    case Page::Style::kPlain:
      break;
  }
  return "";
}

std::string ProgramName(const Report& report, const ProcessRow& process) {
  const auto main = std::ranges::find_if(
      report.groups, [&](const GroupReport& g) { return g.main && g.process == process.id; });
  std::string_view command = process.command;
  const std::string_view program = BaseName(TakeUntil(command, ' '));
  // The kernel keeps 15 bytes of a thread's name, and a script's is not that of its interpreter.
  return main == report.groups.end() || program.starts_with(main->name) ? std::string{program}
                                                                        : main->name;
}

}  // namespace

std::string Page::FormatShare(const Share& share) {
  return fmt::format("{} [{}, {}]", Point(share), Low(share), High(share));
}

std::string Page::ShareCell(const Share& share) {
  return fmt::format("{:>6} [{:>4}, {:>4}]", Point(share), Low(share), High(share));
}

std::string Page::PercentCell(const Share& share) { return fmt::format("{:>6}", Point(share)); }

std::string Page::Name(std::string_view function) const {
  return options_.verbose ? std::string{function} : ShortName(function);
}

std::string Page::KernelName(std::string_view kernel) const {
  const std::size_t open = kernel.find('<');
  const std::size_t close = kernel.rfind(">(");
  if (options_.verbose || close == std::string_view::npos) return Name(kernel);
  return Name(kernel).append(kernel.substr(open, close + 1 - open));
}

bool Page::HasRoomFor(std::size_t rows_so_far, const Share& share, std::size_t usual_rows) const {
  return options_.verbose ||
         (rows_so_far < usual_rows && (rows_so_far == 0 || share.fraction >= kNegligible));
}

void Page::Row(const std::vector<Cell>& cells) {
  std::size_t room = options_.verbose ? SIZE_MAX : options_.width;
  for (const Cell& cell : cells) {
    const std::string text = KeepStart(cell.text, room);
    room -= DisplayWidth(text);
    const bool styled = options_.colour && cell.style != Style::kPlain && !text.empty();
    text_ += styled ? fmt::format("{}{}\x1b[0m", Escape(cell.style), text) : text;
  }
  while (text_.ends_with(' ')) text_.pop_back();
  text_ += '\n';
}

void Page::Paragraph(std::string_view text, std::string_view indent) {
  text_.append(indent).append(Wrap(text, options_.width - indent.size(), indent));
}

void Page::Flow(const std::vector<std::string>& items) {
  std::string row;
  for (const std::string& item : items) {
    if (!row.empty() && DisplayWidth(row) + 3 + DisplayWidth(item) > options_.width) {
      Row({{std::exchange(row, {})}});
    }
    row += (row.empty() ? "  " : "   ") + item;
  }
  Row({{row}});
}

void Page::Headline(const Report& report) {
  std::string who;
  for (const ProcessRow& process : report.processes) {
    who += fmt::format("{}{} (pid {})", who.empty() ? "" : ", ",
                       KeepStart(ProgramName(report, process), 40), process.pid);
  }
  const std::string missed =
      report.run.missed > 0 ? fmt::format(" ({} missed)", report.run.missed) : "";
  Paragraph(fmt::format("{}: {} sample{} in {:.1f} s{}.", who, report.samples,
                        report.samples == 1 ? "" : "s",
                        static_cast<double>(report.run.duration_ns) / 1e9, missed));
  if (report.samples == 0) return;
  Row({{fmt::format("Ranges are {:.12g}% confidence intervals.", 100 * report.confidence),
        Style::kDim}});
}

}  // namespace stackpoll
