#pragma once

// A small program of other kinds' kernels. It runs on a few rows at a time, so what it makes on the way stays in the
// cache. passes/fuse_rows.hpp writes it.

#include "skipgrad/detail/cpu/kernels/formulas/sequence.hpp"
#include "skipgrad/detail/cpu/ops/entrywise.hpp"
#include "skipgrad/detail/cpu/ops/movement.hpp"

namespace skipgrad::detail {

/// A formula on two operands that broadcast within each row, or across the rows.
struct BroadcastKernel {
  struct Axis {
    Index size;
    std::array<Index, 2> strides;
  };

  Formula formula;
  ShortList<Axis, Shape::kMaxRank + 2> axes{};  // innermost first. The last is the rows, times this size.

  /// The operands have the result's rank, and `by_rows` tells which have its rows.
  [[gnu::cold]] BroadcastKernel(const Formula& applied, const Shape& result, int row_axes,
                                const std::array<Shape, 2>& operands, std::array<bool, 2> by_rows)
      : formula(applied) {
    const auto add = [&](Axis outer) {
      Axis* inner = axes.size() > 0 ? axes.end() - 1 : nullptr;
      const auto continues = [&](int i) { return outer.strides[i] == inner->strides[i] * inner->size; };
      if (inner && continues(0) && continues(1)) {
        inner->size *= outer.size;
      } else {
        axes.push_back(outer);
      }
    };
    for (int axis = result.rank() - 1; axis >= row_axes; --axis) {
      if (result[axis] > 1) add({result[axis], {strides_of(operands[0])[axis], strides_of(operands[1])[axis]}});
    }
    const auto row_stride = [&](int i) { return by_rows[i] ? operands[i].from(row_axes).size() : 0; };
    add({1, {row_stride(0), row_stride(1)}});
  }

  void run(const Call& call) const {
    run_from(axes.size() - 1, call.rows, call.inputs[0], call.inputs[1], call.outputs[0],
             bytes_of(call.out_row().dtype));
  }

  /// Returns the end of what it wrote.
  std::byte* run_from(int index, Index repeats, const std::byte* a, const std::byte* b, std::byte* out,
                      Index bytes) const {
    const Axis& axis = axes[index];
    const Index size = axis.size * repeats;
    if (index < 2) {
      const Axis& last = axes[0];
      const Index rows = index == 0 ? 1 : size;
      const Index width = index == 0 ? size : last.size;
      formula.map({rows,
                   width,
                   {a, axis.strides[0], last.strides[0]},
                   {b, axis.strides[1], last.strides[1]},
                   out,
                   formula.setting});
      return out + rows * width * bytes;
    }
    for (Index i = 0; i < size; ++i)
      out = run_from(index - 1, 1, a + i * axis.strides[0] * bytes, b + i * axis.strides[1] * bytes, out, bytes);
    return out;
  }
};

/// The step that stands for several cheap formulas. All its arrays are given as outputs, even those that it only reads.
struct SequenceKernel {
  List<TileOperation> operations;
  Index row_size;  // of the program's rows
  Index width;     // of the rows that its operands repeat

  template <class T>
  void run(const Call& call) const {
    kernel::run_formulas<T>(
        {{operations.begin(), operations.size()}, call.rows * row_size, width, call.outputs.data()});
  }
};

struct Program {
  /// Where a step finds a value.
  struct Place {
    enum class In : std::uint8_t { nothing, input, lookup, output, scratch, repeated };
    In in = In::nothing;
    int index = 0;  // of the input or output
    /// Of each of its rows, or 0 if it is read whole. In the scratch, where it starts for a block of one row. Among
    /// the repeated inputs, where it starts.
    Index bytes = 0;

    friend bool operator==(const Place&, const Place&) = default;
  };

  struct Step {
    Kernel kernel;
    CallTypes types;
    Index subrows;  // its own rows in each of the program's
    ShortList<Place, kMaxOperands> inputs;
    ShortList<Place, kMaxOperands> outputs;
  };

  /// A row or a scalar that a SequenceKernel reads. Each run first copies it to the scratch, with repeats after it.
  struct Repeated {
    int input;
    Index bytes;
    Index start;
  };

  List<Step> steps;
  List<Repeated> repeated;
  List<Place> cold;          // the inputs and outputs that are too large to stay in the cache
  Index block = 1;           // rows at a time
  Index temporaries = 0;     // bytes of scratch for each of them
  Index repeated_bytes = 0;  // of scratch after those; the steps' own scratch follows
  Cost total;
  Execution wishes;

  /// Runs on some of the call's rows.
  void run(const Call& call, Range rows) const {
    std::byte* const repeats = call.scratch_memory + block * temporaries;
    for (const auto [input, bytes, start] : repeated) {
      copy_bytes(repeats + start, call.inputs[input], bytes);
      repeat_bytes(repeats + start, bytes, bytes + kLargestTileBytes);
    }
    for_each_step(call, rows, [](const Kernel& kernel, const Call& part) {
      try {
        kernel(part);
      } catch (Error& error) {
        locate(error, part.types->site);
        throw;
      }
    });
  }

  /// Calls `f(kernel, call)` for each step on each block.
  template <class F>
  void for_each_step(const Call& call, Range rows, const F& f) const {
    Call part = call;
    std::byte* const repeats = call.scratch_memory + block * temporaries;
    part.scratch_memory = repeats + repeated_bytes;
    const Index count = std::ssize(steps);
    const double rows_to_fetch = static_cast<double>(block) / static_cast<double>(count);  // by each step
    for (Index first = rows.begin; first < rows.end; first += block) {
      const auto address = [&](const Place& place) {
        if (place.in == Place::In::scratch) return call.scratch_memory + place.bytes * block;
        if (place.in == Place::In::input) return const_cast<std::byte*>(call.inputs[place.index]) + first * place.bytes;
        if (place.in == Place::In::repeated) return repeats + place.bytes;
        return place.in == Place::In::output ? call.outputs[place.index] + first * place.bytes : nullptr;
      };
      for (Index at = 0; at < count; ++at) {
        // Each step fetches its share of the next block. After the last comes that of a loop's next step.
        for (const Place& place : cold) {
          const auto share = static_cast<Index>(rows_to_fetch * static_cast<double>(place.bytes));
          const auto next = reinterpret_cast<std::uintptr_t>(address(place)) + block * place.bytes + at * share;
          for (Index i = 0; i < share; i += kAlignment)
            __builtin_prefetch(reinterpret_cast<const void*>(next + i), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        }
        const Step& step = steps[at];
        for (int i = 0; i < step.inputs.size(); ++i) {
          part.inputs[i] = address(step.inputs[i]);
          if (step.inputs[i].in == Place::In::lookup) part.lookups[i] = call.lookups[step.inputs[i].index];
        }
        for (int i = 0; i < step.outputs.size(); ++i) part.outputs[i] = address(step.outputs[i]);
        part.types = &step.types;
        part.rows = std::min(block, rows.end - first) * step.subrows;
        part.subrows = call.subrows * step.subrows;
        part.rows_per_step = call.rows_per_step * step.subrows;
        part.first_row = (call.first_row + first) * step.subrows;
        f(step.kernel, part);
      }
    }
  }
};

struct Fused {
  static constexpr const char* kName = "fused";
  Id program;         // in Graph::code
  std::string steps;  // their names, for people
  bool is_random;     // some step varies
  SKIPGRAD_ATTRIBUTES(program, steps, is_random)

  bool varies() const { return is_random; }
};

struct FusedKernel {
  const Program* program;

  explicit FusedKernel(Value result) : program(&code_at<Program>(result.as<Fused>().program)) {}

  Cost cost(Value /*result*/) const { return program->total; }
  Execution execution(Value result) const {
    // Only its expansions look anything up.
    int axes = Shape::kMaxRank;
    for (const auto [input, read] : result.node().operands) {
      if (read == Read::lookup) axes = std::min(axes, common_axes(input.shape(), result.shape()));
    }
    Execution wishes = program->wishes;
    wishes.lookup_groups = groups_on(result, axes);
    return wishes;
  }
  void run(const Call& call) const { program->run(call, {0, call.rows}); }
};
FusedKernel kernel_for(const Fused&);

}  // namespace skipgrad::detail
