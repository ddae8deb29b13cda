#pragma once

// Holds a call with more padding against the call as it was given.

#include "skipgrad/detail/checks/observed_call.hpp"

namespace skipgrad::detail {

/// What padding has changed. It is empty if nothing.
struct PaddingFault {
  std::string op;
  std::string what;
};

class PaddingTrial {
 public:
  /// `tolerance` is relative to the largest live entry of a value. `view` must have no gradients.
  PaddingTrial(const Traceable& traceable, std::span<const Argument> arguments, const View& view, bool training,
               bool in_front, std::optional<double> tolerance)
      : view_(view), in_front_(in_front), tolerance_(tolerance), tight_(traceable, arguments, training) {
    const List<Value>& results = tight_.traced().results;
    const Type loss = results.empty() ? Type{} : tight_.traced().type(results[0]);
    has_gradients_ = training && is_real(loss.dtype) && loss.shape.rank() == 0;
    try {
      expected_ = observe(tight_);
    } catch (const Error&) {
      if (!std::exchange(has_gradients_, false)) throw;
      expected_ = observe(tight_);  // not every function that gives a number has a gradient
    }
  }

  Graph& traced() { return tight_.traced(); }
  const Tracer& tracer() const { return tight_.tracer(); }

  /// How many places at the end of an axis, or at its start, are padding in every line: those where no flag is true.
  Index common_padding(const List<WaysOf>& flags) const {
    Index least = flags.empty() ? 0 : std::numeric_limits<Index>::max();
    for (const WaysOf& each : flags) {
      const Observed seen = tight_.run({each.value})[0];
      for_each_way(each.ways, [&](int axis) {
        const Index size = seen.shape[axis];
        least = std::min(least, std::max<Index>(0, size - 1));
        for (Index i = 0; i < seen.shape.size(); ++i) {
          const Index at = i / seen.shape.from(axis + 1).size() % size;
          if (seen.entries[i] != 0) least = std::min(least, in_front_ ? at : size - 1 - at);
        }
      });
    }
    return least;
  }

  /// `padded` is the function, traced for `batch`.
  PaddingFault fault_of(ObservedCall& padded, PaddedBatch& batch) {
    const List<char> is_mask = mark_as_padding(padded, batch);
    for (const bool with_nan : {false, true}) {
      for (std::size_t i = 0; i < is_mask.size(); ++i) {
        const bool takes_nan = with_nan && is_real(batch.arguments()[i].dtype);
        if (!is_mask[i])
          batch.fill(i, takes_nan ? std::optional(std::numeric_limits<double>::quiet_NaN()) : std::nullopt);
      }
      PaddingFault fault = compare(padded);
      if (fault.what.empty()) continue;
      if (with_nan) fault.what = "with NaN in it, " + fault.what;
      return fault;
    }
    return {};
  }

 private:
  /// The outcomes, and then the gradient of each parameter.
  List<Observed> observe(const ObservedCall& call) const {
    for (const SlotPtr& slot : view_.slots(false)) slot->gradient.clear();
    List<Observed> all = call.run(call.outcomes(), has_gradients_ ? &view_ : nullptr);
    for (const SlotPtr& slot : has_gradients_ ? view_.slots(false) : List<SlotPtr>()) {
      const auto size = static_cast<std::size_t>(slot->shape.size());
      Observed& gradient = all.push_back({slot->shape, slot->dtype, List<double>(size, 0), List<char>(size, 1)});
      if (!slot->gradient.present()) continue;
      with_real(slot->dtype, [&]<class T>(T) {
        std::copy_n(reinterpret_cast<const T*>(slot->gradient.data()), size, gradient.entries.begin());
      });
    }
    return all;
  }

  /// Gives the new entries of each argument that decides a mask the value that leaves the fewest flags true, be it
  /// false, a length of 0 or the id of padding. Returns which arguments those are.
  static List<char> mark_as_padding(ObservedCall& padded, PaddedBatch& batch) {
    const OpenGraph open(padded.traced());
    const List<Value> flags = given_flags();
    const ValueSet upstream = needed_by(flags);
    const auto count_true = [&] {
      double count = 0;
      for (const Observed& each : padded.run(flags))
        count = std::accumulate(each.entries.begin(), each.entries.end(), count);
      return count;
    };
    List<char> is_mask(batch.arguments().size(), 0);
    for (std::size_t i = 0; i < is_mask.size(); ++i) {
      const Value argument = graph().arguments[i];
      if (!upstream[argument.id] || !batch.has_grown(i)) continue;
      double best = 0;
      double fewest = count_true();
      for (const double mark : padding_marks(argument.dtype(), flags)) {
        batch.fill(i, mark);
        const double count = count_true();
        is_mask[i] = is_mask[i] || count != fewest ? 1 : 0;
        if (count < fewest) best = mark;
        fewest = std::min(fewest, count);
      }
      is_mask[i] = is_mask[i] || argument.dtype() == DType::boolean ? 1 : 0;
      batch.fill(i, best);
    }
    return is_mask;
  }

  bool agree(const Observed& got, const Observed& want, double least_scale = 0) const {
    const List<double> a = got.live_entries();
    const List<double> b = want.live_entries();
    double scale = least_scale;
    for (const double entry : b) scale = std::isfinite(entry) ? std::max(scale, std::abs(entry)) : scale;
    const double rounding = want.dtype == DType::f32 ? 1e-4 : 1e-9;
    const double most = is_real(want.dtype) ? tolerance_.value_or(rounding) * std::max(scale, 1e-2) : 0;
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [&](double x, double y) {
      return x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= most;
    });
  }

  bool agree_in_place(const Observed& got, const Observed& want) const {
    const std::optional<Observed> part = got.cropped(want.shape, in_front_);
    return part && part->live == want.live && agree(*part, want);
  }

  PaddingFault compare(ObservedCall& padded) {
    List<Observed> got;
    try {
      got = observe(padded);
    } catch (const Error& error) {
      return {"", join({"the call throws: ", error.what()})};
    }
    const List<Value> outcomes = tight_.outcomes();
    if (got.size() != expected_.size()) return {"", "the number of results changes."};
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      // A result that the function has unmasked has more entries, which say nothing.
      if (agree(got[i], expected_[i]) || (!got[i].has_mask && agree_in_place(got[i], expected_[i]))) continue;
      const std::size_t results = traced().results.size();
      const std::string name =
          i < results ? join({"result ", i})
                      : join({"the state \"", traced().slot(traced().updates[i - results].slot).name, "\""});
      return blame(padded, outcomes[i], name);
    }
    double largest =
        0;  // a gradient that should cancel, as that of a bias before a norm, is the rounding of the others
    for (std::size_t i = outcomes.size(); i < got.size(); ++i) {
      for (const double entry : expected_[i].entries) largest = std::max(largest, std::abs(entry));
    }
    for (std::size_t i = outcomes.size(); i < got.size(); ++i) {
      if (agree(got[i], expected_[i], largest)) continue;
      return {"", join({"the gradient of \"", view_.slots(false)[i - outcomes.size()]->name,
                        "\" changes. Mask the inputs of its layer, before any op reads them."})};
    }
    return {};
  }

  static List<Value> outer_vars(ObservedCall& call) {
    List<Value> vars;
    for (const Value x : call.tracer().vars) {
      if (call.traced().node(x).frame == kTopFrame) vars.push_back(x);
    }
    return vars;
  }

  /// Finds the first Var that differs, among those that lead to `outcome` through no Var that agrees.
  PaddingFault blame(ObservedCall& padded, Value outcome, const std::string& name) {
    PaddingFault unexplained{"", name + " changes."};
    const List<Value> vars = outer_vars(tight_);
    if (vars.size() != outer_vars(padded).size()) return unexplained;  // it unrolls a loop over the padded axis
    List<Observed> want;
    List<Observed> got;
    try {
      want = tight_.run(vars);
      got = padded.run(outer_vars(padded));
    } catch (const Error&) {
      return unexplained;  // a value that the function does not need cannot be computed on junk
    }
    const OpenGraph open(traced());
    ValueSet agrees(graph().size(), 0);
    for (std::size_t i = 0; i < vars.size(); ++i) agrees[vars[i].id] = agree(got[i], want[i]) ? 1 : 0;
    const ValueSet leads =
        ancestors([&](Value v) { return v == outcome; }, Edges::data, [&](Value v) { return !agrees[v.id]; });
    const ValueSet after_mask =
        descendants([](Value v) { return v.node().remark.says == Remark::masked; }, Edges::data);
    for (std::size_t i = 0; i < vars.size(); ++i) {
      const Value x = vars[i];
      if (!leads[x.id] || agrees[x.id] || x.dtype() == DType::boolean) continue;
      const bool only_grows = agree_in_place(got[i], want[i]);
      if (only_grows && !after_mask[x.id]) continue;
      const std::string op = op_behind(x);
      return {op, join({name, " changes. The change begins at ", op, ", whose result is ", x.shape(), ". ",
                        only_grows ? mend_for_revival(got[i].shape, x.shape()) : kMendForReading})};
    }
    return unexplained;
  }

  static constexpr const char* kMendForReading =
      "It reads the padding, or counts along it. Mask its inputs; take sizes from live_count and not from shape(), and "
      "positions from live_positions and not from arange.";

  static std::string mend_for_revival(const Shape& padded, const Shape& tight) {
    const int axes = std::min(common_axes(padded, tight) + 1, tight.rank());
    return join({axes == 1 ? "It makes a row with no live step live" : "It makes padding live",
                 ". Give its result the mask of the input x: masked(result, mask_of(x, ", axes, "))."});
  }

  /// The name of the op that made a Var, under the nodes that only put its result in shape.
  static std::string op_behind(Value x) {
    for (;; x = last_input(x)) {
      const Node& node = x.node();
      if (node.remark.op) return node.remark.op;
      if (x.is<CloseCarry>() || node.op.traits().moves_steps) return "scan";
      if (!node.is_view() && !x.is<ZeroFill>()) return node.name();
    }
  }

  const View& view_;
  bool in_front_;
  std::optional<double> tolerance_;
  ObservedCall tight_;
  bool has_gradients_ = false;
  List<Observed> expected_;
};

}  // namespace skipgrad::detail
