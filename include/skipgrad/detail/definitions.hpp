#pragma once

// The engine's definitions, for a header-only program and for the one unit of the compiled library.
//
// What runs only while a plan is made is optimised for size, which takes the compiler much less time. All else that it
// includes must come before it, or that would be optimised for size too.

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <limits>
#include <mutex>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "skipgrad/detail/ir/at.hpp"
#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/detail/model/store.hpp"
#include "skipgrad/runtime/barrier_cost.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/executor.hpp"
#include "skipgrad/runtime/instructions.hpp"
#include "skipgrad/runtime/list.hpp"
#include "skipgrad/runtime/random.hpp"
#include "skipgrad/runtime/table.hpp"
#include "skipgrad/tensor/dtype.hpp"
#include "skipgrad/tensor/platform/system.hpp"

SKIPGRAD_BEGIN_COLD
#include "skipgrad/detail/autodiff/checkpoint.hpp"
#include "skipgrad/detail/autodiff/differentiate.hpp"
#include "skipgrad/detail/model/store-inl.hpp"
#include "skipgrad/detail/primitives/all.hpp"
SKIPGRAD_END_COLD

#include "skipgrad/detail/cpu/blocks.hpp"
#include "skipgrad/detail/cpu/gradient_passes.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/mixed_precision.hpp"
#include "skipgrad/detail/cpu/kernels/rows/optimizers.hpp"
#include "skipgrad/detail/cpu/kernels/straight.hpp"
#include "skipgrad/detail/cpu/memory.hpp"
#include "skipgrad/detail/cpu/ops/all.hpp"
#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/cpu/request.hpp"

SKIPGRAD_BEGIN_COLD
#include "skipgrad/detail/cpu/build_plan.hpp"
#include "skipgrad/detail/cpu/explain.hpp"
#include "skipgrad/detail/cpu/plan_cache.hpp"
#include "skipgrad/detail/cpu/straight/encode.hpp"
#include "skipgrad/detail/cpu/straight/translate.hpp"
#include "skipgrad/detail/cpu/summary.hpp"
SKIPGRAD_END_COLD

#include "skipgrad/detail/cpu/execute.hpp"
