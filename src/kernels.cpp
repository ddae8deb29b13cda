// The kernels of skipgrad::compiled for one instruction set, which SKIPGRAD_KERNEL_UNIT names.
//
// The linker keeps one copy of each inline function, so one that is compiled here with wide instructions must not be
// shared with another unit. The kernels have a namespace for each set, and this gives xsimd one too. The standard
// library's small functions are inlined, as this unit is always optimised; tests/programs/dispatch checks that.
#if !defined(SKIPGRAD_UNIT_IS_FOR_ARM) || SKIPGRAD_UNIT_IS_FOR_ARM == defined(__aarch64__)

#include "skipgrad/tensor/link_check.hpp"

#define xsimd SKIPGRAD_JOIN(skipgrad_xsimd_, SKIPGRAD_KERNEL_UNIT)

#include "skipgrad/detail/cpu/kernels/attention/additive.hpp"
#include "skipgrad/detail/cpu/kernels/attention/flash_tiles.hpp"
#include "skipgrad/detail/cpu/kernels/attention/rotate.hpp"
#include "skipgrad/detail/cpu/kernels/conv/direct.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/losses.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/rounding.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/sequence.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/mixed_precision.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/small_products.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/table.hpp"
#include "skipgrad/detail/cpu/kernels/linalg/blocked.hpp"
#include "skipgrad/detail/cpu/kernels/linalg/in_lanes.hpp"
#include "skipgrad/detail/cpu/kernels/rows/choose.hpp"
#include "skipgrad/detail/cpu/kernels/rows/dropout.hpp"
#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/kernels/rows/lstm.hpp"
#include "skipgrad/detail/cpu/kernels/rows/optimizers.hpp"
#include "skipgrad/detail/cpu/kernels/rows/scattered.hpp"
#include "skipgrad/detail/cpu/kernels/rows/softmax.hpp"
#include "skipgrad/detail/cpu/kernels/rows/standardize.hpp"
#include "skipgrad/detail/cpu/kernels/straight.hpp"

#endif
