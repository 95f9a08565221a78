// One run's rows, under names that hold in the other runs too.
#pragma once

#include <map>
#include <set>

#include "analysis/analysis.h"
#include "analysis/diff/diff.h"
#include "analysis/diff/line_matching.h"

namespace stackpoll {

using RowTable = std::vector<DiffRow> Diff::*;

// The rows of one run that have one denominator.
struct Section {
  struct Row {
    RowTable table;
    DiffRow identity;
    Share share;
    double mean_ns = 0;  // Of a kernel's launches, if that is known.
  };

  std::string label;
  bool on_gpu = false;
  bool idle = false;
  double threads = 1;   // On average.
  double selected = 1;  // The part of its time that no filter has set aside.
  bool has_lines = true;
  bool has_kernels = true;  // For a GPU.
  Share absent;             // The share of a row that it lacks.
  std::map<std::string, Row> rows;
  std::map<std::string, std::set<std::string>> callees;  // Of those rows.
  std::set<std::string> undivided;  // Kernels that ran, and whose lines are not known.
};
using Sections = std::map<std::string, Section>;

// A function is matched by its name, which lets it move and its program be renamed. Only where a
// run has several of one name are they matched by more.
class FunctionMatcher {
 public:
  void Add(const Profile& run);
  std::string KeyOf(const Function& function, const LineMatcher& lines,
                    LineMatcher::Side side) const;

 private:
  std::set<std::string> by_module_ = {""};
  std::set<std::string> by_file_;
  std::set<std::string> by_line_;
};

// `other_programs` are the kinds of process that the other side has.
Sections SectionsOf(const Analysis& analysis, const LineMatcher& lines,
                    const FunctionMatcher& functions, LineMatcher::Side side,
                    const std::set<std::string>& other_programs);

}  // namespace stackpoll
