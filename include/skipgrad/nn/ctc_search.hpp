#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <vector>

#include "skipgrad/nn/ctc.hpp"

namespace skipgrad {

/// Of ctc_beam_search.
struct CtcSearchOptions {
  int blank = 0;     ///< the class that stands for no label
  Index beams = 16;  ///< the prefixes that are kept after each frame
};

/// One reading of a row's frames.
struct CtcHypothesis {
  std::vector<int> labels;     ///< without blanks
  double log_probability = 0;  ///< summed over the alignments that the search kept
};

namespace detail {

/// The prefixes of one row.
template <class T>
class PrefixSearch {
 public:
  explicit PrefixSearch(const CtcSearchOptions& options) : options_(options) {}

  void advance(std::span<const T> frame) {
    std::map<Prefix, Ends> next;
    for (const auto& [prefix, ends] : beams_) {
      const int own = number_of(prefix);
      Ends& same = next[prefix];
      same.in_blank = ends.total() + frame[options_.blank];
      if (prefix.label >= 0) same.in_label = added(same.in_label, ends.in_label + frame[prefix.label]);
      for (int label = 0; label < std::ssize(frame); ++label) {
        if (label == options_.blank) continue;
        double& longer = next[{own, label}].in_label;
        longer = added(longer, (label == prefix.label ? ends.in_blank : ends.total()) + frame[label]);
      }
    }
    beams_.assign(next.begin(), next.end());
    std::erase_if(beams_, [](const Beam& beam) { return beam.second.total() == kNever; });
    std::stable_sort(beams_.begin(), beams_.end(),
                     [](const Beam& a, const Beam& b) { return a.second.total() > b.second.total(); });
    beams_.resize(std::min<Index>(std::ssize(beams_), options_.beams));
  }

  std::vector<CtcHypothesis> hypotheses() const {
    std::vector<CtcHypothesis> all;
    for (auto [prefix, ends] : beams_) {
      std::vector<int> labels;
      for (; prefix.label >= 0; prefix = prefixes_[prefix.shorter]) labels.push_back(prefix.label);
      all.push_back({{labels.rbegin(), labels.rend()}, ends.total()});
    }
    return all;
  }

 private:
  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  struct Prefix {
    int shorter = -1;  // the number of the prefix without its last label
    int label = -1;

    friend auto operator<=>(const Prefix&, const Prefix&) = default;
  };

  /// The log-probabilities of a prefix's alignments, by what they end in.
  struct Ends {
    double in_blank = kNever;
    double in_label = kNever;

    double total() const { return added(in_blank, in_label); }
  };

  using Beam = std::pair<Prefix, Ends>;

  static double added(double a, double b) {
    return std::min(a, b) == kNever ? std::max(a, b) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }

  int number_of(Prefix prefix) {
    const auto [entry, is_new] = numbers_.try_emplace(prefix, static_cast<int>(prefixes_.size()));
    if (is_new) prefixes_.push_back(prefix);
    return entry->second;
  }

  CtcSearchOptions options_;
  std::vector<Beam> beams_{{Prefix(), Ends{0, kNever}}};
  std::vector<Prefix> prefixes_;
  std::map<Prefix, int> numbers_;
};

}  // namespace detail

/// Prefix beam search, on what a function has returned: `log_probabilities` of [rows, frames, classes], and `live` of
/// [rows, frames]. It gives each row's hypotheses, the likeliest first.
template <detail::Real T>
std::vector<std::vector<CtcHypothesis>> ctc_beam_search(const Tensor<T>& log_probabilities, const Tensor<bool>& live,
                                                        const CtcSearchOptions& options = {}) {
  const Shape& shape = log_probabilities.shape();
  if (shape.rank() != 3 || live.shape() != shape.before(2))
    detail::fail("ctc_beam_search", {"it needs [rows, frames, classes] and a mask of [rows, frames], not ", shape,
                                     " and ", live.shape(), "."});
  detail::require_frames("ctc_beam_search", shape, options.blank);
  if (options.beams < 1) detail::fail("ctc_beam_search", {"it needs at least 1 beam, not ", options.beams, "."});
  std::vector<std::vector<CtcHypothesis>> found;
  for (Index row = 0; row < shape[0]; ++row) {
    detail::PrefixSearch<T> search(options);
    for (Index step = 0; step < shape[1]; ++step) {
      if (!live(row, step)) continue;
      const T* first = &log_probabilities(row, step, 0);
      if (!std::all_of(first, first + shape[2], [](T entry) { return entry < std::numeric_limits<T>::infinity(); }))
        detail::fail("ctc_beam_search",
                     {"frame ", step, " of row ", row, " holds NaN or infinity. If it is padding, mask it."});
      search.advance({first, first + shape[2]});
    }
    found.push_back(search.hypotheses());
  }
  return found;
}

}  // namespace skipgrad
