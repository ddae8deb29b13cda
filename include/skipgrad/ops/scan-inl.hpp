#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/ops/scan.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

/// Also fills `carries`. `outside` is the frame around the whole scan.
SKIPGRAD_API LoopValues trace_loop(const LoopValues& given, Index steps, LoopOptions options,
                                   Callback<LoopValues(const LoopValues&)> body, Id outside,
                                   List<CarryInBody>& carries) {
  const bool are_stated = !options.carry_row_axes.empty();
  for (;;) {
    Loop loop(given.carries, given.others, steps, options);
    const LoopValues next = body({loop.carries(), loop.inputs()});
    if (!loop.settle_rows(next.carries, next.others, options)) continue;
    for (const int row_axes : loop.carry_row_axes(next.carries, are_stated)) {
      const Value own = next.carries[carries.size()];
      const bool has_own_mask = !implies(loop.carries()[carries.size()].live(), own.live());
      carries.push_back({row_axes, own, has_own_mask ? ever_advanced(own, outside) : kAll});
    }
    return {loop.close(next.carries), loop.leave(next.others)};
  }
}

SKIPGRAD_API LoopValues scan(const LoopValues& given, Index steps, const ScanOptions& options,
                             Callback<LoopValues(const LoopValues&)> body) {
  LoopOptions own{options.axis, options.reverse, options.carry_row_axes, options.output_row_axes};
  if (options.keep_every < 0) fail("scan", {"keep_every is ", options.keep_every, ", but must be at least 0."});
  steps = count_steps(given.others, steps, own.axis);
  const FinalCarries finals(given.carries, given.others, own.axis);
  const Id outside = scope().frame;
  List<CarryInBody> carries;
  if (options.keep_every == 0 || options.keep_every >= steps) {
    const LoopValues ends = trace_loop({finals.initial(), given.others}, steps, own, body, outside, carries);
    return {finals.masked(ends.carries, carries), ends.others};
  }

  LoopValues ends;
  {
    const Chunks chunks(finals.initial(), given.others, steps, options.keep_every, own);
    if (given.others.empty()) own.steps = chunks.live_steps();
    checkpointed([&] {
      ends = trace_loop({chunks.carries(), chunks.inputs()}, options.keep_every, own, body, outside, carries);
    });
    ends = {chunks.close(ends.carries), chunks.leave(ends.others)};
  }
  return {finals.masked(ends.carries, carries), ends.others};
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
