#pragma once

#include <numeric>
#include <vector>

#include "skipgrad/train/batches.hpp"

namespace skipgrad {

/// One length for each side of an example, such as source and target.
using Lengths = std::vector<int>;

/// What Buckets does with an example that is longer than the last boundary.
enum class OverLong { error, skip, truncate };

/// For Buckets.
struct BucketOptions {
  std::vector<Lengths> boundaries{};     ///< the padded lengths of each bucket; by default chosen from the data
  int buckets = 6;                       ///< at most, when they are chosen
  Index max_tokens = 4096;               ///< in a padded batch, over all sides
  OverLong over_long = OverLong::error;  ///< for examples past the last boundary
  std::uint64_t seed = 0;                ///< of the order of examples and batches
};

/// One of several processes that share an epoch.
struct Shard {
  int rank = 0;   ///< this process, from 0
  int ranks = 1;  ///< how many share the epoch
};

/// Token ids, padded to a batch's shape, and their mask.
struct PaddedIds {
  Tensor<int> ids;    ///< [rows, steps]
  Tensor<bool> live;  ///< [rows, steps]
};

/// Every batch of a bucket has the same `rows` and `steps`, and so the same plan. Rows past its examples are dead.
struct BucketBatch {
  std::size_t bucket = 0;       ///< its place in `Buckets::buckets`
  Index rows = 0;               ///< of each of its batches
  Lengths steps;                ///< the padded lengths
  std::vector<Index> examples;  ///< their places in the list that was given
  bool truncates = false;       ///< whether some example is longer than the steps

  /// Pads one side. `sequence_of(example)` gives its ids.
  template <class F>
  PaddedIds pad(std::size_t side, const F& sequence_of) const {
    auto [ids, live] = pad_entries<int>(side, {}, sequence_of);
    return {std::move(ids), std::move(live)};
  }

  /// Pads one side to [rows, steps, features...]. `sequence_of(example)` gives a Tensor of [its steps, features...].
  template <class F>
  auto pad(std::size_t side, const Shape& features, const F& sequence_of) const {
    const auto checked = [&](Index example) -> decltype(auto) {
      decltype(auto) sequence = sequence_of(example);
      if (sequence.rank() == 0 || sequence.shape().from(1) != features) {
        detail::fail("Buckets",
                     {"example ", example, " is ", sequence.shape(), ", but each step needs ", features, "."});
      }
      return sequence;
    };
    return pad_entries<std::remove_cvref_t<decltype(*sequence_of(0).data())>>(side, features, checked);
  }

 private:
  template <class T, class F>
  Padded<T> pad_entries(std::size_t side, const Shape& features, const F& sequence_of) const {
    if (side >= steps.size())
      detail::fail("Buckets", {"there is no side ", side, ": the batch has ", steps.size(), "."});
    if (std::ssize(examples) > rows) {
      detail::fail("Buckets", {examples.size(), " examples do not fit ", rows, " rows. Pad the batches of an epoch."});
    }
    if (features.size() == 0) detail::fail("Buckets", {"steps of ", features, " have no entries."});
    const Index width = steps[side];
    Padded<T> padded{Tensor<T>::zeros(Shape{rows, width} + features), Tensor<bool>::zeros({rows, width})};
    for (Index row = 0; row < std::ssize(examples); ++row) {
      const auto& sequence = sequence_of(examples[row]);
      const Index given = std::ssize(sequence) / features.size();
      if (given > width && !truncates) {
        detail::fail("Buckets", {"example ", examples[row], " has ", given, features.rank() == 0 ? " ids" : " steps",
                                 ", more than the length that was given for it."});
      }
      const Index length = std::min(width, given);
      std::copy_n(std::begin(sequence), length * features.size(), padded.values.data() + row * width * features.size());
      std::fill_n(padded.live.data() + row * width, length, true);
    }
    return padded;
  }
};

/// Groups examples of like length into batches of a few fixed shapes.
class Buckets {
 public:
  /// Groups examples by their lengths: one length each, or one for each of their sequences.
  explicit Buckets(const std::vector<Lengths>& examples, const BucketOptions& options = {}) : seed_(options.seed) {
    check(examples, options);
    std::vector<Lengths> boundaries =
        options.boundaries.empty() ? choose_boundaries(examples, options) : options.boundaries;
    sort(boundaries, [](const Lengths& a, const Lengths& b) {
      return total(a) != total(b) ? total(a) < total(b)
                                  : std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
    });
    boundaries.erase(std::unique(boundaries.begin(), boundaries.end()), boundaries.end());
    for (const Lengths& steps : boundaries) {
      if (total(steps) > options.max_tokens)
        detail::fail("Buckets",
                     {"a row of ", total(steps), " tokens does not fit max_tokens, ", options.max_tokens, "."});
      buckets_.push_back({buckets_.size(),
                          options.max_tokens / std::max<Index>(1, total(steps)),
                          steps,
                          {},
                          options.over_long == OverLong::truncate});
    }
    for (Index i = 0; i < std::ssize(examples); ++i) assign(i, examples[i], options.over_long);
  }
  // Moving copies, as the source would otherwise give empty epochs in silence.
  Buckets(const Buckets&) = default;
  Buckets& operator=(const Buckets&) = default;

  /// Each bucket, with all its examples.
  const std::vector<BucketBatch>& buckets() const { return buckets_; }

  /// The examples that fit no bucket, and were skipped or are truncated.
  const std::vector<Index>& over_long() const { return over_long_; }

  /// A function of the seed and `number` alone: to resume, store `number` and a position in the list. Every rank gets
  /// equally many batches, the last perhaps with no examples, and together they have each example once.
  std::vector<BucketBatch> epoch(Index number, Shard shard = {}) const {
    if (shard.rank < 0 || shard.rank >= shard.ranks)
      detail::fail("Buckets", {"there is no rank ", shard.rank, " among ", shard.ranks, "."});
    Random random(seed_, static_cast<std::uint64_t>(number));
    std::vector<BucketBatch> batches;
    for (BucketBatch bucket : buckets_) {
      std::vector<Index> order = std::exchange(bucket.examples, {});
      random.shuffle(order);
      for (Index first = 0; first < std::ssize(order); first += bucket.rows) {
        batches.push_back(bucket);
        batches.back().examples.assign(order.begin() + first,
                                       order.begin() + std::min<Index>(first + bucket.rows, std::ssize(order)));
      }
    }
    random.shuffle(batches);
    std::vector<BucketBatch> own;
    for (Index first = 0; first < std::ssize(batches); first += shard.ranks) {
      own.push_back(batches[std::min<Index>(first + shard.rank, std::ssize(batches) - 1)]);
      if (first + shard.rank >= std::ssize(batches)) own.back().examples.clear();
    }
    return own;
  }

 private:
  static Index total(const Lengths& lengths) { return std::accumulate(lengths.begin(), lengths.end(), Index{0}); }

  /// Every order is of one type, so that the sort is compiled once.
  static void sort(std::vector<Lengths>& list, bool (*comes_first)(const Lengths&, const Lengths&)) {
    std::stable_sort(list.begin(), list.end(), comes_first);
  }

  static void check(const std::vector<Lengths>& examples, const BucketOptions& options) {
    if (options.buckets < 1 || options.max_tokens < 1)
      detail::fail("Buckets", {"buckets and max_tokens must be at least 1."});
    std::size_t sides = 0;
    for (const auto* list : {&examples, &options.boundaries}) {
      for (const Lengths& lengths : *list) {
        if (sides == 0) sides = lengths.size();
        if (lengths.empty() || lengths.size() != sides || *std::min_element(lengths.begin(), lengths.end()) < 0) {
          detail::fail("Buckets", {"every example and boundary needs the same number of lengths, and none below 0."});
        }
      }
    }
  }

  /// Equal shares of the examples, in order of total length.
  static std::vector<Lengths> choose_boundaries(std::vector<Lengths> examples, const BucketOptions& options) {
    std::erase_if(examples, [&](const Lengths& lengths) { return total(lengths) > options.max_tokens; });
    sort(examples, [](const Lengths& a, const Lengths& b) { return total(a) < total(b); });
    std::vector<Lengths> boundaries;
    for (Index i = 0, share = detail::ceil_div(std::ssize(examples), options.buckets); i < std::ssize(examples); ++i) {
      Lengths grown = i % share == 0 ? examples[i] : boundaries.back();
      for (std::size_t side = 0; side < grown.size(); ++side) grown[side] = std::max(grown[side], examples[i][side]);
      // Examples that are long on different sides may not fit the budget together.
      const bool fits = total(grown) <= options.max_tokens;
      if (i % share != 0 && fits) {
        boundaries.back() = grown;
      } else {
        boundaries.push_back(examples[i]);
      }
    }
    return boundaries;
  }

  void assign(Index example, const Lengths& lengths, OverLong policy) {
    for (BucketBatch& bucket : buckets_) {
      if (std::equal(lengths.begin(), lengths.end(), bucket.steps.begin(), std::less_equal()))
        return bucket.examples.push_back(example);
    }
    if (policy == OverLong::error || (policy == OverLong::truncate && buckets_.empty())) {
      detail::fail("Buckets", {"example ", example, ", of ", total(lengths),
                               " tokens, fits no bucket. Add a boundary, raise max_tokens, or set over_long."});
    }
    over_long_.push_back(example);
    if (policy == OverLong::truncate) buckets_.back().examples.push_back(example);
  }

  std::uint64_t seed_;
  std::vector<BucketBatch> buckets_;
  std::vector<Index> over_long_;
};

}  // namespace skipgrad
