#pragma once

#include <limits>
#include <utility>
#include <vector>

#include "skipgrad/graph/mode.hpp"
#include "skipgrad/graph/precision.hpp"
#include "skipgrad/nn/embedding.hpp"
#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/activations.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/branch.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/extrema.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/gradient.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/ops/pad.hpp"
#include "skipgrad/ops/scan.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

/// What no path may do.
struct CrfOptions {
  std::vector<std::pair<int, int>> forbidden{};  ///< moves, from one tag to the next
  std::vector<int> forbidden_starts{};           ///< tags that cannot come first
  std::vector<int> forbidden_ends{};             ///< tags that cannot come last
};

/// The best path of each row.
template <class T>
struct CrfPath {
  Var<int> tags;  ///< [rows..., steps], live where the steps are
  Var<T> scores;  ///< [rows...], not normalised

  /// Makes it a tree.
  auto fields() const { return std::tuple{tags, scores}; }
};

namespace detail {

void refuse_where(Mask faults, const char* op, std::initializer_list<MessagePart> reason);

}  // namespace detail

/// A linear-chain conditional random field over scores of [rows..., steps, tags]. A path runs through a row's live
/// steps, across any holes, and a row without one is dead. A tag that is dead at a live step is impossible there, and
/// a live row with no possible path is an error.
/// Parameters: transitions [from, to], start_transitions and end_transitions.
template <class T>
class Crf {
 public:
  /// The parameters start within 0.1 of 0.
  Crf(const Parameters<T>& parameters, Index tags, const CrfOptions& options = {})
      : name_("Crf", detail::Access::view(parameters)), tags_(tags) {
    detail::require_positive("Crf", {tags});
    start_ = parameters.add_uniform("start_transitions", {tags}, 0.1);
    end_ = parameters.add_uniform("end_transitions", {tags}, 0.1);
    moves_ = parameters.add_uniform("transitions", {tags, tags}, 0.1);
    bans_ = Tensor<T>::zeros({tags + 1, tags + 1});
    const auto known = [&](int tag) -> Index {
      if (tag < 0 || tag >= tags)
        detail::fail("Crf", {"it cannot forbid tag ", tag, ", which is outside 0 to ", tags - 1, "."});
      return tag;
    };
    for (const auto& [from, to] : options.forbidden) bans_(known(from), known(to)) = kImpossible;
    for (const int tag : options.forbidden_starts) bans_(tags, known(tag)) = kImpossible;
    for (const int tag : options.forbidden_ends) bans_(known(tag), tags) = kImpossible;
  }

  /// [rows...]: the log-probability of the path `tags`, [rows..., steps]. A step counts where both are live. Train on
  /// `-mean(log_likelihood(scores, tags))`. A forbidden path gives minus infinity, and in training an error.
  Var<T> log_likelihood(const Var<T>& scores, const Var<int>& tags, Place place = caller()) const {
    const detail::At at(place, name_);
    if (scores.shape().before(step_axis(scores) + 1) != tags.shape())
      detail::fail("Crf", {"scores of ", scores.shape(), " do not fit tags of ", tags.shape(), "."});
    const Var<T> rows = masked(whole_steps(scores), mask_of(tags));
    const Var<T> own = path_score(rows, masked(tags, mask_of(rows, tags.rank())));
    const Var<T> all = with_some_path(log_partition(rows));
    if (is_training()) {
      detail::refuse_where(detail::as_mask(own == kImpossible), "Crf",
                           {"the tags to train on are a path that is forbidden, or that has a score of minus infinity. "
                            "Correct the tags, or allow their moves."});
    }
    return own - all;
  }

  /// [rows...]: the logarithm of the sum over all paths of their exponentiated scores.
  Var<T> log_partition(const Var<T>& scores, Place place = caller()) const {
    const detail::At at(place, name_);
    const int axis = step_axis(scores);
    const Var<T> table = slice(moves(), 0, 0, tags_);
    const Var<T> lift = finite_top(table, 0);
    const Var<T> factors = exp(table - lift);
    // The carry is what the paths so far give each next tag, and the end, less the tops that have been handed out.
    const auto advance = [&](const Var<T>& ahead, const Var<T>& step) {
      const Var<T> here = slice(ahead, -1, 0, tags_) + step;
      const Var<T> top = finite_top(here, -1);
      const Var<T> lowered = here - top;
      // A product sums fast, but loses what underflows. A row where that may matter is summed in logarithms.
      const Var<T> totals = with_precision(Precision::full(), [&] { return matmul(exp(lowered), factors); });
      const Var<bool> is_faint = min(stop_gradient(totals), -1, true) < kFaint;
      const Var<T> exact = logsumexp(unsqueeze(masked(lowered, is_faint), -1) + table, -2);
      return std::pair{where(is_faint, exact, log(totals) + select(lift, 0, 0)), top};
    };
    const auto [last, tops] = scan(beginning(scores), whole_steps(scores), advance, over_steps(axis));
    return masked(select(last, -1, tags_) + sum(tops, {axis, axis + 1}), mask_of(scores, axis));
  }

  /// The probability of each tag at each step, with the shape and the mask of the scores.
  Var<T> marginals(const Var<T>& scores, Place place = caller()) const {
    const detail::At at(place, name_);
    return grad(with_some_path(log_partition(scores)), scores);
  }

  /// The path with the highest score, by Viterbi's algorithm.
  CrfPath<T> decode(const Var<T>& scores, Place place = caller()) const {
    const detail::At at(place, name_);
    const int axis = step_axis(scores);
    const Var<T> table = slice(moves(), 0, 0, tags_);
    const auto advance = [&](const Var<T>& ahead, const Var<T>& step) {
      const Var<T> paths = unsqueeze(slice(ahead, -1, 0, tags_) + step, -1) + table;
      return std::pair{max(paths, -2), argmax(paths, -2)};
    };
    const auto [best, sources] = scan(beginning(scores), whole_steps(scores), advance, over_steps(axis));
    const auto retreat = [](const Var<int>& next, const Var<int>& source_of) {
      const Var<int> tag = gather(source_of, -1, next);
      return std::pair{tag, tag};
    };
    const Var<int> tags = scan(edge(scores), sources, retreat, over_steps(axis, true)).second;
    return {squeeze(tags, -1), with_some_path(masked(select(best, -1, tags_), mask_of(scores, axis)))};
  }

 private:
  static constexpr T kImpossible = -std::numeric_limits<T>::infinity();
  static constexpr double kFaint = sizeof(T) == 4 ? 1e-15 : 1e-120;  // its square is still in range

  static ScanOptions over_steps(int axis, bool reverse = false) { return {axis, reverse, {axis}, {axis}}; }

  static Var<T> finite_top(const Var<T>& x, int axis) {
    return maximum(max(stop_gradient(x), axis, true), std::numeric_limits<T>::lowest() / 4);
  }

  /// Checks the score of the best path, or of all.
  static Var<T> with_some_path(const Var<T>& score) {
    detail::refuse_where(
        detail::as_mask(score == kImpossible), "Crf",
        {"no path is possible: each has a forbidden move, or a tag that is dead or scores minus infinity. "
         "Allow more, or mask the row."});
    return score;
  }

  static Var<T> whole_steps(const Var<T>& scores) { return Var<T>(detail::scores_by_rows(scores)); }

  int step_axis(const Var<T>& scores) const {
    if (scores.rank() < 2 || scores.shape()[-1] != tags_)
      detail::fail("Crf", {"the scores are ", scores.shape(), ", not [rows..., steps, ", tags_, "]."});
    return scores.rank() - 2;
  }

  /// [tags + 1, tags + 1]. The last tag stands for both edges of a sequence.
  Var<T> moves() const {
    const Var<T> from_edge = unsqueeze(pad<T>(start_, 0, 0, 1), 0);
    return concat({concat<T>({moves_, unsqueeze<T>(end_, 1)}, 1), from_edge}, 0) + constant(bans_);
  }

  Var<int> edge(const Var<T>& scores) const {
    return full(scores.shape().without(-2).with(-1, 1), static_cast<int>(tags_));
  }

  Var<T> beginning(const Var<T>& scores) const {
    return expand(select(moves(), 0, tags_), scores.shape().without(-2).with(-1, tags_ + 1));
  }

  Var<T> path_score(const Var<T>& scores, const Var<int>& path) const {
    const int axis = step_axis(scores);
    const Var<int> tags = unsqueeze(path, -1);
    const Var<T> emitted = gather(scores, -1, tags);
    const auto remember = [](const Var<int>& before, const Var<int>& tag) { return std::pair{tag, before}; };
    const auto [last, previous] = scan(edge(scores), tags, remember, over_steps(axis));
    const Var<T> table = reshape(moves(), {-1});
    const auto move = [&](const Var<int>& from, const auto& to) { return embedding(from * (tags_ + 1) + to, table); };
    const Var<int> final = masked(last, mask_of(scores, axis));
    return sum(emitted + move(previous, tags), {axis, axis + 1}) + squeeze(move(final, tags_), -1);
  }

  detail::LayerName name_;
  Index tags_;
  Parameter<T> start_;
  Parameter<T> end_;
  Parameter<T> moves_;
  Tensor<T> bans_;  // like moves(): minus infinity where forbidden, and else 0
};

}  // namespace skipgrad
