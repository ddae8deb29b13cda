#pragma once

// Finds each sequence's live tokens for the kernels of dot-product attention, and shares the heads out among threads.

#include "skipgrad/detail/cpu/kernels/attention/flash_tiles.hpp"
#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/ops/random.hpp"
#include "skipgrad/detail/primitives/attention/heads.hpp"

namespace skipgrad::detail {

struct HeadKernels : MultiheadOp {
  static_assert(SoftmaxSummary<float>::kSize == kSummarySize);

  Index most_keys() const { return capacity + positions; }

  /// The lists of a Sequence, and then the kernel's own.
  Index list_bytes() const {
    return round_up(most_keys() * Index{sizeof(KeyToken<double>) + sizeof(double) + 1} +
                        steps * Index{sizeof(QueryToken<double>)} + std::max(steps, positions),
                    kAlignment);
  }
  Execution execution_for(DType dtype, bool backward) const {
    const Index own =
        with_real(dtype, [&]<class T>(T) { return kernel::head_scratch<T>(sizes, most_keys(), backward); });
    return {.scratch = list_bytes() + own, .unsplit = true, .counts_bytes = true};
  }

  /// The live tokens of one sequence, in a thread's scratch.
  template <class T>
  class Sequence {
   public:
    Sequence(const HeadKernels& op, const Call& call, int seat)
        : op_(op),
          call_(call),
          keys_(call.scratch<KeyToken<T>>(seat)),
          queries_(reinterpret_cast<QueryToken<T>*>(keys_ + op.most_keys())),
          line_(reinterpret_cast<T*>(queries_ + op.steps)),
          flags_(reinterpret_cast<bool*>(line_ + op.most_keys())),
          kernel_scratch_(reinterpret_cast<T*>(call.scratch<std::byte>(seat) + op.list_bytes())) {}

    /// Moves to a sequence by its logical id, with no queries. Returns false if it is there already.
    SKIPGRAD_NOINLINE bool enter(Index id) {
      if (std::exchange(id_, id) == id) return false;
      step_ = id / op_.rows.size();
      row_ = id % op_.rows.size();
      key_count_ = query_count_ = 0;
      has_hidden_pairs_ = false;
      Index next = op_.capacity > 0 ? list_cached() : 0;
      const bool* live = flags_of(kKeyFlags, op_.positions);
      Packed::Cursor keys = tokens_of(kKeys, op_.positions);
      Packed::Cursor values = tokens_of(kValues, op_.positions);
      for (Index i = 0; i < op_.positions; ++i) {
        const KeyToken<T> token{reinterpret_cast<const T*>(keys.next()), reinterpret_cast<const T*>(values.next()),
                                op_.capacity > 0 ? next : i};
        next += live[i] ? 1 : 0;
        if (live[i] && token.key && token.value) keys_[key_count_++] = token;  // others are not demanded
      }
      return true;
    }

    const bool* flags_of(Input input, Index count) const {
      call_.lookups[input].read(step_, row_ * count, count, reinterpret_cast<std::byte*>(flags_));
      return flags_;
    }

    Packed::Cursor tokens_of(Input input, Index count) const {
      const Lookup& lookup = call_.lookups[input];
      const RowType& type = call_.in_row(input);
      return {*lookup.packed, lookup.own_step(step_), row_ * count, (*type.shape)[-1] * bytes_of(type.dtype)};
    }

    SKIPGRAD_NOINLINE void add_query(QueryToken<T> query) {
      auto place = static_cast<int>(query.position);
      if (op_.has_places)
        call_.lookups[kPlaces].read(step_, (row_ * op_.steps + query.position) * Index{sizeof(int)}, sizeof(int),
                                    reinterpret_cast<std::byte*>(&place));
      query.keys = {0, key_count_};
      if (op_.window > 0) query.keys.begin = keys_before(place - op_.window + 1);
      if (op_.causal || op_.window > 0) query.keys.end = keys_before(place + (op_.causal ? 1 : op_.window));
      if (op_.has_pairs) query.keys = listed_keys(query);
      queries_[query_count_++] = query;
    }

    Index query_count() const { return query_count_; }
    Index bytes = 0;  // of tokens, so far

    /// Has the tiles fetch what these operands store of another sequence: a short one is over before a core notices
    /// what it reads.
    SKIPGRAD_NOINLINE void expect(Index id, std::initializer_list<Input> inputs) {
      upcoming_.drop_to(0);
      for (const Input input : inputs) {
        const Index count = (*call_.in_row(input).shape)[-2];
        const Lookup& lookup = call_.lookups[input];
        const Index bytes = (*call_.in_row(input).shape)[-1] * Index{sizeof(T)};
        const auto [first, stored] =
            lookup.stored_among(id / op_.rows.size(), id % op_.rows.size() * count, count, bytes);
        upcoming_.push(first, stored * bytes);
      }
      upcoming_.spread(kWarmBytes, kWarmBytes, 1, kAlignment / 2);
    }

    /// Returns the pairs that the kernel computed. `h` has the head and the gradients.
    SKIPGRAD_NOINLINE Index run(Index (*attend)(const KeyHead<T>&, T*), KeyHead<T> h, Range queries) {
      const auto bias = [&](Index head, const QueryToken<T>& q, T* out) { write_bias(head, q, out); };
      const auto draws = [&](Index head, const QueryToken<T>& q) {
        return key_of_row(*op_.draws, call_, step_, (row_ * op_.sizes.heads + head) * op_.steps + q.position);
      };
      h.keys = keys_;
      h.key_count = key_count_;
      h.upcoming = &upcoming_;
      h.multiply_rounded = call_.gemm<T>().multiply_tile;
      h.queries = queries_ + queries.begin;
      h.query_count = queries.size();
      h.hidden = hidden();
      if (has_hidden_pairs_ || op_.has_bias) h.bias = bias;
      if (op_.draws) h.draws = draws;
      const Index tokens = queries.size() * h.group() + key_count_;
      bytes += tokens * (h.width + h.value_width) * Index{sizeof(T)} * (h.d_queries ? 2 : 1);
      return attend(h, kernel_scratch_);
    }

   private:
    /// Lists the keys of a cache that the window leaves, and returns how many it holds. Those that a path names were
    /// made in earlier steps of the loop.
    SKIPGRAD_NOINLINE Index list_cached() {
      int length = 0;
      call_.lookups[kLengths].read(step_, row_ * Index{sizeof(int)}, sizeof(int),
                                   reinterpret_cast<std::byte*>(&length));
      auto* const path = reinterpret_cast<int*>(line_);
      if (op_.has_path)
        call_.lookups[kPath].read(step_, row_ * op_.capacity * Index{sizeof(int)}, length * Index{sizeof(int)},
                                  reinterpret_cast<std::byte*>(path));
      const Index rows = op_.rows.size();
      const Index first = row_ / (rows * op_.capacity / (*call_.in_row(kCachedKeys).shape)[0]) * op_.capacity;
      const auto find = [&](int input, Index step, Index token) {
        return reinterpret_cast<const T*>(
            call_.lookups[input].find(step, token * (*call_.in_row(input).shape)[-1] * Index{sizeof(T)}));
      };
      for (Index i = op_.window > 0 ? std::max<Index>(0, length - op_.window + 1) : 0; i < length; ++i) {
        const Index made = op_.has_path ? path[i] : -1;
        KeyToken<T>& token = keys_[key_count_++] = {nullptr, nullptr, i};
        if (made < 0) token = {find(kCachedKeys, step_, first + i), find(kCachedValues, step_, first + i), i};
        if (made >= 0 && made / rows < step_)
          token = {find(kKeys, made / rows, made % rows), find(kValues, made / rows, made % rows), i};
        if (!token.key || !token.value)
          fail("KeyValueCache", {"a path must start from path(), and take one step in each step of one forward loop."});
      }
      return length;
    }

    Index keys_before(Index position) const {
      if (key_count_ == 0) return 0;
      const Index first = keys_[0].position;
      if (keys_[key_count_ - 1].position - first == key_count_ - 1)
        return std::clamp<Index>(position - first, 0, key_count_);
      return std::partition_point(keys_, keys_ + key_count_,
                                  [&](const KeyToken<T>& key) { return key.position < position; }) -
             keys_;
    }

    /// Reads some positions of an operand that broadcasts to [rows..., heads, steps, positions]. Returns their stride.
    Index read_line(Input input, Index head, Index query, Range wanted, void* to) const {
      const Shape& shape = *call_.in_row(input).shape;
      const Index bytes = bytes_of(call_.in_row(input).dtype);
      const int axes = op_.rows.rank();
      Index line = 0;
      for (Index axis = axes - 1, rest = row_, stride = 1; axis >= 0; rest /= op_.rows[axis], stride *= shape[axis--])
        line += rest % op_.rows[axis] % shape[axis] * stride;
      line = (line * shape[axes] + head % shape[axes]) * shape[axes + 1] + query % shape[axes + 1];
      if (shape[-1] == 1) wanted = {0, 1};
      call_.lookups[input].read(step_, (line * shape[-1] + wanted.begin) * bytes, wanted.size() * bytes,
                                static_cast<std::byte*>(to));
      return shape[-1] == 1 ? 0 : 1;
    }

    Range positions_of_keys(Range keys) const { return {keys_[keys.begin].position, keys_[keys.end - 1].position + 1}; }

    /// A query's keys from the first that the mask on pairs lets it see to the last. So a causal mask or a window that
    /// is given as flags costs as little as the options of those names.
    Range listed_keys(const QueryToken<T>& query) {
      const Shape& shape = *call_.in_row(kPairs).shape;
      if (query.keys.size() <= 0) return query.keys;
      if (shape[-3] > 1 || shape[-1] == 1) {
        has_hidden_pairs_ = true;
        return query.keys;
      }
      const Range span = positions_of_keys(query.keys);
      read_line(kPairs, 0, query.position, span, line_);
      const std::string_view flags(reinterpret_cast<const char*>(line_), span.size());
      const std::size_t first = flags.find('\1');
      if (first == std::string_view::npos) return {0, 0};
      std::size_t end = std::min(flags.find('\0', first), flags.size());
      if (flags.find('\1', end) != std::string_view::npos) {
        end = flags.rfind('\1') + 1;
        has_hidden_pairs_ = true;
      }
      return {keys_before(span.begin + static_cast<Index>(first)), keys_before(span.begin + static_cast<Index>(end))};
    }

    /// Where minus infinity must stay a bias like any other, plus infinity marks the hidden pairs. As a bias, that
    /// gives NaN, and so is written as NaN.
    T hidden() const { return op_.is_written_by_hand ? -kMinusInfinity<T> : kMinusInfinity<T>; }

    void write_bias(Index head, const QueryToken<T>& query, T* out) const {
      const Index count = query.keys.size();
      if (count <= 0) return;
      const KeyToken<T>* const keys = keys_ + query.keys.begin;
      const Range span = positions_of_keys(query.keys);
      if (!op_.has_bias) {
        std::fill_n(out, count, T{0});
      } else if (span.size() == count && (*call_.in_row(kBias).shape)[-1] > 1) {
        read_line(kBias, head, query.position, span, out);
      } else {
        const Index stride = read_line(kBias, head, query.position, span, line_);
        for (Index i = 0; i < count; ++i) out[i] = line_[(keys[i].position - span.begin) * stride];
      }
      const T marker = hidden();
      if (op_.is_written_by_hand && op_.has_bias && !kernel::are_finite<T>(out, count))
        std::replace(out, out + count, marker, std::numeric_limits<T>::quiet_NaN());
      if (!has_hidden_pairs_) return;
      const Index stride = read_line(kPairs, head, query.position, span, flags_);
      for (Index i = 0; i < count; ++i) {
        const std::array<T, 2> choices{marker, out[i]};
        out[i] = choices[flags_[(keys[i].position - span.begin) * stride]];
      }
    }

    const HeadKernels& op_;
    const Call& call_;
    KeyToken<T>* keys_;
    QueryToken<T>* queries_;
    T* line_;
    bool* flags_;
    T* kernel_scratch_;
    Lookahead upcoming_;
    Index id_ = -1;
    Index step_ = 0;
    Index row_ = 0;
    Index key_count_ = 0;
    Index query_count_ = 0;
    bool has_hidden_pairs_ = false;  // among the keys of some query
  };

  template <class T>
  KeyHead<T> key_head(Index index) const {
    KeyHead<T> h{sizes, index, static_cast<T>(scale), nullptr, 0, nullptr, 0};
    h.dropout = static_cast<T>(dropout);
    return h;
  }

  /// `f(sequence, item, next)` returns the pairs that it computed. `next` is the item that the same thread runs next,
  /// or `items` if that is not known.
  template <class T>
  SKIPGRAD_NOINLINE void share_out(const Call& call, Index items, Index queries, Index flops_per_pair,
                                   Callback<Index(Sequence<T>&, Index, Index)> f) const {
    const auto run_part = [&](Range own, int seat) {
      Sequence<T> sequence(*this, call, seat);
      Index pairs = 0;
      for (Index item = own.begin; item < own.end; ++item)
        pairs += f(sequence, item, item + 1 < own.end ? item + 1 : items);
      *call.flops += pairs * flops_per_pair;
      *call.bytes += sequence.bytes;
    };
    call.threads.split(items, 1, static_cast<double>(queries) * static_cast<double>(effort_of_query(flops_per_pair)),
                       run_part, Cut::uneven);
  }

  /// A guess, as the live keys are not known yet.
  Index effort_of_query(Index flops_per_pair) const { return sizes.heads * (most_keys() / 2 + 16) * flops_per_pair; }
  Index forward_flops() const { return 2 * (sizes.width + sizes.value_width); }
  Index backward_flops() const { return 6 * sizes.width + 4 * sizes.value_width; }

  /// Short sequences go whole to one thread, as neighbouring heads share cache lines and the lists.
  Index heads_at_once(Index sequences) const {
    return steps * positions <= 128 * 128 && sequences >= (steps == 1 ? 2 : 16) ? sizes.key_heads : 1;
  }

  /// The call's rows are queries.
  template <class T>
  void run_forward(const Call& call) const {
    constexpr Index kChunk = 256;  // queries
    // The steps of a loop that runs backwards are stored in that order, so a sequence is found by its rows' ids.
    Index sequences = 0;
    Index* const firsts = call.shared_scratch<Index>();
    Index last = -1;
    call.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      for (Index end = row + count; row < end;) {
        const Index id = step * rows.size() + row / steps;
        if (std::exchange(last, id) != id) firsts[sequences++] = i;
        i += steps - row % steps;
        row += steps - row % steps;
      }
    });
    firsts[sequences] = call.rows;
    const Index chunks = ceil_div(steps, kChunk);
    const Index together = heads_at_once(sequences);
    const Index each = chunks * sizes.key_heads / together;
    share_out<T>(call, sequences * each, call.rows, forward_flops(), [&](Sequence<T>& s, Index item, Index next) {
      if (each == 1 && next < sequences) s.expect(call.id_of(firsts[next]) / steps, {kValues, kKeys});
      const Range own{firsts[item / each], firsts[item / each + 1]};
      const Index first = (chunks - 1 - item % chunks) * kChunk;  // under causality the last take longest
      if (first >= own.size()) return Index{0};
      if (s.enter(call.id_of(own.begin) / steps)) {
        for (Index i = own.begin; i < own.end; ++i) {
          s.add_query({call.in<T>(kQueries) + i * call.in_row(kQueries).size,
                       call.out<T>() + i * call.out_row().size,
                       call.outputs[1] ? call.out<SoftmaxSummary<T>>(1) + i * sizes.heads : nullptr,
                       nullptr,
                       call.id_of(i) % steps,
                       {}});
        }
      }
      Index pairs = 0;
      for (Index i = 0; i < together; ++i)
        pairs += s.run(kernel::attend_head<T>, key_head<T>(item % each / chunks * together + i),
                       {first, std::min(first + kChunk, own.size())});
      return pairs;
    });
  }

  /// The call's rows are sequences.
  template <class T>
  void run_backward(const Call& call) const {
    const Index together = heads_at_once(call.rows);
    const Index each = sizes.key_heads / together;
    if (call.outputs[3]) zero_bytes(call.outputs[3], call.rows * call.out_row(3).bytes);
    share_out<T>(call, call.rows * each, call.rows * steps, backward_flops(),
                 [&](Sequence<T>& s, Index item, Index next) {
                   if (each == 1 && next < call.rows)
                     s.expect(call.id_of(next), {kCotangent, kContext, kQueries, kValues, kKeys});
                   const Index row = item / each;
                   if (s.enter(call.id_of(row))) {
                     const bool* live = s.flags_of(kQueryFlags, steps);
                     std::array cursors{s.tokens_of(kQueries, steps), s.tokens_of(kContext, steps),
                                        s.tokens_of(kSummary, steps), s.tokens_of(kCotangent, steps)};
                     for (Index i = 0; i < steps; ++i) {
                       const auto next = [&](int which) { return reinterpret_cast<T*>(cursors[which].next()); };
                       const QueryToken<T> query{next(0), next(1), reinterpret_cast<SoftmaxSummary<T>*>(next(2)),
                                                 next(3), i,       {}};
                       if (live[i]) s.add_query(query);
                     }
                   }
                   Index pairs = 0;
                   for (Index i = 0; i < together; ++i) {
                     KeyHead<T> h = key_head<T>(item % each * together + i);
                     const auto result = [&](int which) {
                       return call.outputs[which] ? call.out<T>(which) + row * call.out_row(which).size : nullptr;
                     };
                     h.steps = steps;
                     h.positions = positions;
                     h.d_queries = result(0);
                     h.d_keys = result(1);
                     h.d_values = result(2);
                     h.d_scores = result(3);
                     pairs += s.run(kernel::attend_head_backward<T>, h, {0, s.query_count()});
                   }
                   return pairs;
                 });
  }
};

struct FlashAttentionKernel : HeadKernels {
  explicit FlashAttentionKernel(Value result) : HeadKernels{result.as<ByQueries>()} {}

  Cost cost(Value /*result*/) const { return {.effort = effort_of_query(forward_flops())}; }

  Execution execution(Value result) const {
    Execution execution = execution_for(result.dtype(), false);
    execution.shared_scratch = (graph().frames[result.frame()].total_steps * rows.size() + 1) * Index{sizeof(Index)};
    return execution;
  }

  template <class T>
  void run(const Call& call) const {
    run_forward<T>(call);
  }
};
FlashAttentionKernel kernel_for(const ByQueries&);

struct FlashGradientKernel : HeadKernels {
  explicit FlashGradientKernel(Value result) : HeadKernels{result.as<AttendHeadsGradient>()} {}

  Cost cost(Value /*result*/) const { return {.effort = steps * effort_of_query(backward_flops()) / 2}; }

  Execution execution(Value result) const {
    Execution execution = execution_for(result.dtype(), true);
    execution.writes = 3;
    return execution;
  }

  template <class T>
  void run(const Call& call) const {
    run_backward<T>(call);
  }
};
FlashGradientKernel kernel_for(const AttendHeadsGradient&);

}  // namespace skipgrad::detail
