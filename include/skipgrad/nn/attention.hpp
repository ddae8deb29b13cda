#pragma once

// Attention from one query, or several, to each row's own ragged memory.

#include "skipgrad/detail/primitives/attention/sizes.hpp"
#include "skipgrad/nn/cells.hpp"

namespace skipgrad {

namespace detail {

std::pair<Value, Value> attend(Scoring scoring, Value query, Value keys, Value values, Value v);

}  // namespace detail

/// What `prepare` makes once for a batch, outside the decoder's loop.
template <class T>
struct AttentionMemory {
  Var<T> keys;    ///< [rows..., positions, width]
  Var<T> values;  ///< [rows..., positions, features]

  /// Makes it a tree.
  auto fields() const { return std::tuple{keys, values}; }
};

/// What an attention layer returns.
template <class T>
struct Attended {
  Var<T> context;  ///< [rows..., features]; zero for a row with no live position
  Var<T> weights;  ///< [rows..., positions]; dead where the memory is

  /// Makes it a tree.
  auto fields() const { return std::tuple{context, weights}; }
};

/// What additive attention applies to the sum of a query and a key.
enum class ScoreActivation { tanh, relu };

/// For BahdanauAttention, and the cells that hold one.
struct BahdanauOptions {
  ScoreActivation activation = ScoreActivation::tanh;  ///< applied before the score's projection
};

/// score = v . tanh(W query + U memory + b). Parameters: query.weight, key.weight, key.bias and score.weight.
template <class T>
class BahdanauAttention {
 public:
  /// `hidden_size` is the width in which queries and keys are added.
  BahdanauAttention(const Parameters<T>& parameters, Index query_size, Index memory_size, Index hidden_size,
                    BahdanauOptions options = {})
      : name_("BahdanauAttention", detail::Access::view(parameters)),
        query_(parameters / "query", query_size, hidden_size, {.bias = false}),
        key_(parameters / "key", memory_size, hidden_size),
        score_(parameters / "score", hidden_size, 1, {.bias = false}),
        scoring_(options.activation == ScoreActivation::tanh ? detail::Scoring::tanh : detail::Scoring::relu) {}

  /// annotations: [rows..., positions, memory_size], masked.
  AttentionMemory<T> prepare(const Var<T>& annotations, Place place = caller()) const {
    const detail::At at(place, name_);
    return {key_(annotations), annotations};
  }

  /// query: [rows..., query_size]. It may have more axes after the memory's rows, such as steps or beams.
  Attended<T> operator()(const Var<T>& query, const AttentionMemory<T>& memory, Place place = caller()) const {
    const detail::At at(place, name_);
    const auto [context, weights] =
        detail::attend(scoring_, query_(query), memory.keys, memory.values, reshape(score_.weight(), {-1}));
    return {Var<T>(context), Var<T>(weights)};
  }

 private:
  detail::LayerName name_;
  Linear<T> query_;
  Linear<T> key_;
  Linear<T> score_;
  detail::Scoring scoring_;
};

/// score = query . key, on keys and values that are given as they are.
template <detail::Real T>
Attended<T> dot_attention(const Var<T>& query, const AttentionMemory<T>& memory, Place place = caller()) {
  const detail::At at(place);
  const auto [context, weights] =
      detail::attend(detail::Scoring::dot, query, memory.keys, memory.values, detail::operand<T>(0));
  return {Var<T>(context), Var<T>(weights)};
}

/// score = query . W memory, Luong's "general" form. Parameter: key.weight.
template <class T>
class LuongAttention {
 public:
  /// Adds the matrix that projects the memory to the queries' width.
  LuongAttention(const Parameters<T>& parameters, Index query_size, Index memory_size)
      : name_("LuongAttention", detail::Access::view(parameters)),
        key_(parameters / "key", memory_size, query_size, {.bias = false}) {}

  /// Projects `annotations`, [rows..., positions, memory_size], once for all queries. Dead positions get no weight.
  AttentionMemory<T> prepare(const Var<T>& annotations, Place place = caller()) const {
    const detail::At at(place, name_);
    return {key_(annotations), annotations};
  }
  /// `query` is [rows..., query_size], or has an axis of queries before the last. A dead query has a dead result.
  Attended<T> operator()(const Var<T>& query, const AttentionMemory<T>& memory, Place place = caller()) const {
    const detail::At at(place, name_);
    return dot_attention(query, memory);
  }

 private:
  detail::LayerName name_;
  Linear<T> key_;
};

namespace detail {

/// Attends from the cell's last output, and appends the context to its input. Parameters: attention.* and cell.*.
template <class Cell>
class AttentionCell {
 public:
  using value_type = typename Cell::value_type;
  using State = typename Cell::State;

  struct Step {
    State state;
    Var<value_type> context;
    Var<value_type> weights;

    auto fields() const { return std::tuple{state, context, weights}; }
  };

  AttentionCell(const char* kind, const Parameters<value_type>& parameters, Index in, Index hidden, Index memory_size,
                Index attention_size, BahdanauOptions options)
      : name_(kind, Access::view(parameters)),
        attention_(parameters / "attention", hidden, memory_size, attention_size, options),
        cell_(parameters / "cell", in + memory_size, hidden) {}

  /// Zeros, for those rows.
  State initial_state(const Shape& rows) const { return cell_.initial_state(rows); }
  /// Projects annotations [rows, positions, memory_size] once, for all the steps.
  AttentionMemory<value_type> prepare(const Var<value_type>& annotations, Place place = caller()) const {
    const At at(place, name_);
    return attention_.prepare(annotations);
  }

  /// One step on x [rows, in]. It gives `state`, `context` and `weights`.
  Step operator()(const Var<value_type>& x, const State& state, const AttentionMemory<value_type>& memory,
                  Place place = caller()) const {
    const At at(place, name_);
    const Var<value_type> query(restrict(cell_.output(state), live_rows(x, x.rank() - 1)));
    const auto [context, weights] = attention_(query, memory);
    return {cell_({x, context}, state), context, weights};
  }

 private:
  LayerName name_;
  BahdanauAttention<value_type> attention_;
  Cell cell_;
};

}  // namespace detail

/// An LSTM cell that reads a context beside its input. `cell.prepare(annotations)` makes the memory, and `cell(x,
/// state, memory)` gives `state`, `context` and `weights`. It has `initial_state(rows)` too.
template <class T>
class AttentionLstmCell : public detail::AttentionCell<LstmCell<T>> {
 public:
  /// `attention_size` is the hidden width of its BahdanauAttention.
  AttentionLstmCell(const Parameters<T>& parameters, Index in, Index hidden, Index memory_size, Index attention_size,
                    BahdanauOptions options = {})
      : detail::AttentionCell<LstmCell<T>>("AttentionLstmCell", parameters, in, hidden, memory_size, attention_size,
                                           options) {}
};

/// A GRU cell that reads a context beside its input. `cell.prepare(annotations)` makes the memory, and `cell(x,
/// state, memory)` gives `state`, `context` and `weights`. It has `initial_state(rows)` too.
template <class T>
class AttentionGruCell : public detail::AttentionCell<GruCell<T>> {
 public:
  /// `attention_size` is the hidden width of its BahdanauAttention.
  AttentionGruCell(const Parameters<T>& parameters, Index in, Index hidden, Index memory_size, Index attention_size,
                   BahdanauOptions options = {})
      : detail::AttentionCell<GruCell<T>>("AttentionGruCell", parameters, in, hidden, memory_size, attention_size,
                                          options) {}
};

}  // namespace skipgrad
