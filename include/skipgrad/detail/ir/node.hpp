#pragma once

#include "skipgrad/detail/ir/op.hpp"

namespace skipgrad::detail {

inline constexpr int kMaxOperands = 12;

/// How a kernel is given an operand.
enum class Read : std::uint8_t {
  rows,               // the same rows as the result, as a plain matrix
  whole,              // all of it, dense
  panels,             // a whole [depth, columns] matrix, packed for a product
  transposed_panels,  // a whole [columns, depth] matrix, packed for a product with its transpose
  lookup,             // as it is stored: the kernel finds the rows that it wants
  history,            // as it is stored, with the earlier steps of its loop
  none,               // not at all: it is an operand for the gradient's sake, or to order the two
};

constexpr const char* names_of(Read /*any*/) { return "rows whole panels transposed_panels lookup history unread"; }

constexpr bool is_panels(Read read) { return read == Read::panels || read == Read::transposed_panels; }
constexpr bool is_lookup(Read read) { return read == Read::lookup || read == Read::history; }
constexpr bool is_whole(Read read) { return read == Read::whole || is_panels(read); }

struct Operand {
  Value value;
  Read read = Read::rows;

  Operand() = default;
  Operand(Value by_rows, Read how = Read::rows) : value(by_rows), read(how) {}
  friend bool operator==(Operand, Operand) = default;
};

inline Operand whole(Value value) { return {value, Read::whole}; }
inline Operand looked_up(Value value) { return {value, Read::lookup}; }
inline Operand unread(Value value) { return {value, Read::none}; }
inline Operand as_panels(Value weight, Stored stored) {
  return {weight, stored == Stored::plain ? Read::panels : Read::transposed_panels};
}

using Operands = ShortList<Operand, kMaxOperands>;

enum class Phase : std::uint8_t { forward, backward };

/// A precision of products below float's. Each lives as long as the program.
struct MixedPrecision {
  const char* name;
  bool is_for_weights;             // it narrows only the weights that are cached between calls
  bool is_available;               // on this processor
  const char* obstacle = nullptr;  // why it is not
  const void* kernels = nullptr;   // the back end's
};

/// What an atom of a mask was made from, if that holds logic: see ir/mask_bounds.hpp.
struct Origin {
  Mask source;
  std::optional<Op> derivation{};  // none if the atom is equal to its source
  SKIPGRAD_ATTRIBUTES(source, derivation)

  bool only_covers() const { return derivation && derivation->traits().only_covers; }
  Mask derive(Mask part) const { return derivation ? derivation->kind->derive(derivation->attributes, part) : part; }
  Variation source_ways(Variation ways) const {
    const bool moves_axes = derivation && derivation->kind->source_ways;
    return moves_axes ? derivation->kind->source_ways(derivation->attributes, ways) : ways;
  }
};

/// What ir/mask.hpp knows of a mask.
struct Logic {
  Index decisions = 0;   // the size of its diagram, counted as a tree; 0 for an atom
  bool has_any = false;  // it is an "any" over its input, or has such an atom
  std::optional<Origin> origin{};
};

/// What the user's program said at a node, where the ops that carry it out do not show that. A size of 1 hides much: a
/// mask along such an axis looks like one without it, and a reduction over it is no op at all.
struct Remark {
  enum Says : std::uint8_t {
    nothing,
    masked,      // by the flags `first`
    unmasked,    // by the user
    mask_of,     // the value `first`
    like,        // a constant that has the axes of `first`
    derivative,  // a gradient or a tangent, which has the positions of `first`
    logic,       // on the flags `first` and `second`
    reshaped,    // it lacks the input's axes `dropped`, and its own axes `added` are new
    reduced,     // as for `reshaped`, by a reduction over `dropped`
    counted,     // the live entries of `first` along its axes `dropped`
    handed_out,  // by a branch or a step, which made it as `first`, or else as `second`
    carry,       // it runs along the ways `added` of the step's input `first`
    unstarted,   // a final carry, dead in the rows that had no step. Its row axes are `added`.
    appended,    // parts were joined along the axis `added`. `first` is the mask of the padding between them.
    live_first,  // the live entries were moved to the front of the axis `added`
    strided,     // windows over the axis `added` of `first`, `stride` apart
    product,     // the batched matrix product of `first` and `second`
    spread_out,  // the entries on the axis `added` of `first`, put `stride` apart
  };
  Says says = nothing;
  Value first{};
  Value second{};
  Variation dropped = 0;
  Variation added = 0;
  Index stride = 0;
  const char* op = nullptr;  // that the user called, if no node has its name
  SKIPGRAD_ATTRIBUTES(says, first, second, dropped, added, stride, op)
};

constexpr const char* names_of(Remark::Says /*any*/) {
  return "nothing masked unmasked mask_of like derivative logic reshaped reduced counted handed_out carry unstarted "
         "appended live_first strided product spread_out";
}

/// One use of an op.
struct Node {
  // Whoever emits it gives these.
  Operands operands{};
  Mask live = kAll;  // of every result. With several, it is no finer than rows.
  /// The kernel sees each value as a matrix with these leading axes flattened into rows. An op that mixes all its
  /// entries has none: its one row is a whole step.
  int row_axes = 0;
  Id frame = kNoId;        // by default the innermost that it reads, so what is invariant lies outside the loop
  Mask exact_rows = kAll;  // of a fold or a sink
  Id inner_frame = kNoId;  // the loop whose steps it reads from outside
  bool is_mask = false;    // derived by the library from the user's masks, and always dense
  Logic logic{};

  Op op{};
  ShortList<Value, kMaxOperands> results{};
  Phase phase = Phase::forward;
  Id priority = 0;       // within a phase, nodes run in this order where they are free to
  Mask in_use = kAll;    // Scope::in_use where it was made
  Value store{};         // of a load: what it reads, one step late. The only edge that makes cycles.
  Value mean_of{};       // of a mean over all axes: what it averages...
  Value mean_weights{};  // ...and by what, unless all count alike
  Remark remark{};
  bool is_alias = false;                      // a view that only tracing needs: see `alias`
  bool is_probed = false;                     // its last operand is only for the search for NaN
  bool is_checkpointed = false;               // the backward pass computes it again
  const MixedPrecision* precision = nullptr;  // that it was traced under
  const Site* site = nullptr;                 // of the user's op that it is, or that it was made for

  const char* name() const { return op.name; }
  Read read(int input) const { return operands[input].read; }

  bool is_rowwise() const { return op.traits().role == Role::rowwise; }
  bool is_fold() const { return op.traits().role == Role::fold; }
  bool is_sink() const { return op.traits().role == Role::sink; }
  bool is_view() const { return op.traits().role == Role::view; }
  bool is_leaf() const { return op.traits().role == Role::leaf; }
  bool is_entrywise() const { return op.traits().entrywise; }
  bool is_constant() const { return op.traits().constant; }
  bool is_backward() const { return phase == Phase::backward; }

  /// What a fold looks up has rows of its own.
  Mask exact_rows_of(int input) const { return is_fold() && read(input) != Read::rows ? kAll : exact_rows; }

  std::optional<Mask> own_needs(int input, Mask demand) const {
    return op.kind->needs ? op.kind->needs(op.attributes, results[0], input, demand) : std::nullopt;
  }
};

}  // namespace skipgrad::detail
