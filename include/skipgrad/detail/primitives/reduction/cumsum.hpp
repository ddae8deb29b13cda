#pragma once

#include "skipgrad/detail/primitives/entrywise/checked.hpp"

namespace skipgrad::detail {

/// Live up to and including the last live entry along an axis.
Mask up_to_last(Mask mask, int axis);

/// Running sums of [rows, length, width] along the middle axis. Floats are summed as doubles. For bool they are
/// running ors.
struct RunningSum {
  static constexpr const char* kName = "cumsum";
  bool backwards;

  std::string describe() const { return backwards ? "backwards" : ""; }
  static Cost cost(Value result) { return {.flops = row_size(result)}; }

  static Execution execution(Value result) {
    return {.scratch = result.shape().from(result.node().row_axes + 1).size() * Index{sizeof(double)}};
  }

  void run(const Call& call) const {
    const Index length = (*call.out_row().shape)[call.types->row_axes];
    const Index width = call.out_row().size / length;
    with_element(call.out_row().dtype, [&]<class T>(T) {
      using Total = std::conditional_t<Real<T>, double, T>;
      const T* in = call.in<T>(0);
      T* out = call.out<T>();
      Total* totals = call.scratch<Total>();
      const Index step = backwards ? -width : width;
      for (Index row = 0; row < call.rows; ++row) {
        Index at = (row * length + (backwards ? length - 1 : 0)) * width;
        for (Index k = 0; k < length; ++k, at += step) {
          for (Index i = 0; i < width; ++i) {
            totals[i] = k == 0 ? in[at + i] : static_cast<Total>(totals[i] + in[at + i]);
            out[at + i] = static_cast<T>(totals[i]);
          }
        }
      }
    });
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes;
    const Value g = back.cotangent;
    back.gradients[0] =
        emit(RunningSum{!backwards}, g.type(),
             {.operands = {fill_rows(g, axis)}, .live = needs(back.result, 0, g.live()), .row_axes = axis});
  }

  Mask needs(Value result, int /*input*/, Mask demand) const {
    return feeding(demand, result.shape(), result.node().row_axes);
  }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes; }

  /// The entries that go into some sums.
  SKIPGRAD_COLD Mask feeding(Mask sums, const Shape& shape, int axis) const {
    const auto turned = [&](Mask mask) { return backwards ? flip_mask(mask, axis, shape[axis]) : mask; };
    return turned(up_to_last(turned(sums), axis));
  }
};

Value running_sum_of_rows(Value x, int axis, bool backwards, Mask live);

/// The same along a masked axis, over the rows that are stored. Its input has zeros in the others.
struct RunningSumOfRows : RunningSum {
  static constexpr const char* kName = "cumsum_of_rows";

  static Execution execution(Value result) {
    return {.scratch = row_size(result) * Index{sizeof(double)}, .overwrites = 0, .unsplit = true};
  }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    const Index length = (*call.out_row().shape)[call.types->row_axes - 1];
    auto* totals = call.scratch<double>();
    for (Index done = 0, line = -1; done < call.rows; ++done) {
      const Index row = backwards ? call.rows - 1 - done : done;
      if (const Index own = call.id_of(row) / length; std::exchange(line, own) != own) std::fill_n(totals, width, 0);
      map_spans(width, totals, std::plus<double>(), Span<double>(totals, 1), Span<T>(call.in<T>(0) + row * width, 1));
      map_spans(
          width, call.out<T>() + row * width, [](double total) { return static_cast<T>(total); },
          Span<double>(totals, 1));
    }
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes - 1;
    const Mask reached = feeding(back.cotangent.live(), back.result.shape(), axis) & back.result.live();
    back.gradients[0] = running_sum_of_rows(back.cotangent, axis, !backwards, reached);
  }

  static Mask needs(Value /*result*/, int /*input*/, Mask demand) { return demand; }
  static bool mixes(Value result, int /*input*/, int axis) { return axis == result.node().row_axes - 1; }
};

/// Widens the demand on those to all the rows that go into a sum.
struct NeedEarlierRows {
  static constexpr const char* kName = "need_earlier_rows";
  static constexpr Traits kTraits{.role = Role::view};
  bool backwards;
  int axis;

  std::string describe() const { return join({"axis ", axis, backwards ? ", backwards" : ""}); }
  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
  Mask needs(Value result, int /*input*/, Mask demand) const {
    return RunningSum{backwards}.feeding(demand, result.shape(), axis);
  }
};

SKIPGRAD_FUNC Value running_sum_of_rows(Value x, int axis, bool backwards, Mask live) {
  const Mask rows = any_over(live, x.shape(), x.shape().before(axis + 1));
  const Value filled = zero_fill(x, any_over(live, x.shape(), x.shape().before(axis)));
  const Value sums =
      emit(RunningSumOfRows{{backwards}}, x.type(), {.operands = {filled}, .live = rows, .row_axes = axis + 1});
  return emit(NeedEarlierRows{backwards, axis}, x.type(), {.operands = {sums}, .live = live});
}

struct RunningOr {
  static constexpr const char* kName = "mask_up_to_last";
  static constexpr Traits kTraits{.merges = true};

  static Cost cost(Value result) { return RunningSum::cost(result); }
  static Execution execution(Value result) { return RunningSum::execution(result); }
  static void run(const Call& call) { RunningSum{true}.run(call); }
};

SKIPGRAD_FUNC Mask up_to_last(Mask mask, int axis) {
  const auto varies = [&](Value atom) { return extent(atom.shape(), axis) != 1; };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Mask made = derived_mask(RunningOr{}, part.shape(), {.operands = {part}, .row_axes = axis});
    return diagram::with_origin(made, {{part.id}, [=](Mask steady) { return up_to_last(steady, axis); }});
  });
}

SKIPGRAD_FUNC Value cumsum(Value x, int axis) {
  if (x.dtype() == DType::i32) return cast(cumsum(widened(x), axis), DType::i32, "cumsum");
  axis = x.shape().resolve(axis, "cumsum");
  if (axis < x.rank() - 1 && varies_along(x.live(), axis)) return running_sum_of_rows(x, axis, false, x.live());
  return emit(RunningSum{false}, x.type(), {.operands = {fill_rows(x, axis)}, .live = x.live(), .row_axes = axis});
}

}  // namespace skipgrad::detail
