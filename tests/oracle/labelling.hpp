#pragma once

// Losses over classes, the CRF and CTC, by their definitions as sums over all paths.

#include "oracle/reductions.hpp"

namespace oracle::meaning {

inline Results nll_loss(const Call& call) {
  const Array& scores = call[0];
  require(scores.rank() == call[1].rank() + 1 && starts_with(scores.shape, call[1].shape) && scores.shape.back() > 0);
  return finished_loss(call, Array(call[1].shape, [&](const Position& at) {
                         const Entries row = scores.row(at);
                         if (!call[1][at].live || live_only(row).empty()) return Entry();
                         const int target = static_cast<int>(call[1][at].value);
                         require(target >= 0 && target < std::ssize(row) && row[target].live);
                         return 0 - row[target];
                       }));
}

/// The library is given the exponential of the target.
inline Entry divergence(Entry logarithm, Entry target) { return exponential(target) * (target - logarithm); }

inline Results soft_cross_entropy(const Call& call) {
  const Array& scores = call[0];
  require(scores.rank() > 0 && scores.shape == call[1].shape && scores.shape.back() > 0);
  return Array(leading(scores.shape, scores.rank() - 1), [&](const Position& at) {
    Entries terms = scores.row(at);
    if (live_only(terms).empty()) return Entry();
    const Entry all = log_sum_exp(live_only(terms));
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = call[1].row(at)[i] * (all - terms[i]);
    return kept_if(!live_only(terms).empty(), total(live_only(terms)));
  });
}

/// For each row of [rows..., steps, classes], the log-sum-exp of the paths' scores. One that `extra` gives none is left
/// out.
template <class Extra>
Array over_paths(const Array& x, const Extra& extra) {
  require(x.rank() > 2 && x.shape.back() > 1 && x.shape[x.rank() - 2] <= 4 && x.shape.back() <= 4);
  return Array(leading(x.shape, x.rank() - 2), [&](const Position& at) {
    std::vector<Entries> steps;
    for (int step = 0; step < x.shape[x.rank() - 2]; ++step) {
      const Entries row = x.row(joined(at, {step}));
      require(live_only(row).empty() || live_only(row).size() == row.size());
      if (row[0].live) steps.push_back(row);
    }
    if (steps.empty()) return Entry();
    Entries scores;
    for_each_position(Sizes(steps.size(), x.shape.back()), [&](const Position& path) {
      Entry score = extra(path);
      for (std::size_t i = 0; i < path.size(); ++i) score = score + steps[i][path[i]];
      scores.push_back(score);
    });
    return log_sum_exp(live_only(scores));
  });
}

/// Each of the CRF's parameters holds loss_weight(0), loss_weight(1) and so on.
inline Results crf(const Call& call) {
  return over_paths(call[0], [&](const Position& path) {
    double score = loss_weight(path.front()) + loss_weight(path.back());
    for (std::size_t i = 1; i < path.size(); ++i) score += loss_weight(path[i - 1] * call[0].shape.back() + path[i]);
    return Entry(score);
  });
}

/// The target is the one label 1.
inline Results ctc_loss(const Call& call) {
  const Array found = over_paths(call[0], [](Position path) {
    path.erase(std::unique(path.begin(), path.end()), path.end());
    std::erase(path, 0);
    return kept_if(path == Position{1}, 0);
  });
  return mapped(found, [](Entry x) { return 0 - x; });
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline void sequences(Builder& b, const std::string& op) { b.emit({op, {b.real(3)}}); }

inline void alike(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  b.emit({op, {x, b.real_like(b.shape_of(x), x)}});
}

}  // namespace oracle::draw
