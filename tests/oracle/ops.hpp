// Every op that a random program may hold. A new one takes an entry here, and its call in calls.hpp.
#pragma once

#include "oracle/control.hpp"
#include "oracle/gradients.hpp"
#include "oracle/labelling.hpp"
#include "oracle/matrices.hpp"
#include "oracle/moves.hpp"
#include "oracle/orders.hpp"
#include "oracle/toolbox.hpp"
#include "oracle/windows.hpp"

namespace oracle {

inline const std::vector<Op>& all_ops() {
  using meaning::binary;
  using meaning::reduction;
  using meaning::unary;
  static const std::vector<Op> ops{
      {"tanh", 2, draw::unary, unary(squashed)},
      {"sigmoid", 1, draw::unary, unary(logistic)},
      {"sin", 1, draw::unary, unary(sine)},
      {"exp", 1, draw::unary, unary(exponential)},
      {"log", 1, draw::unary, unary(logarithm)},
      {"square", 1, draw::unary, unary(square)},
      {"relu", 3, draw::unary, unary(rectified)},
      {"abs", 1, draw::unary, unary(magnitude)},
      {"expm1", 1, draw::unary, unary([](Entry x) { return exponential(x) - 1; })},
      {"rsqrt", 1, draw::unary, unary([](Entry x) { return 1 / root(x); })},
      {"floor", 1, draw::unary, unary(meaning::floored)},
      {"logaddexp", 1, draw::binary, binary([](Entry a, Entry b) {
         return a.live && b.live ? log_sum_exp({a, b}) : Entry();
       })},
      {"remainder", 1, draw::binary, binary([](Entry a, Entry b) { return a - b * meaning::floored(a / b); })},
      {"shift", 1, draw::with_quarters, meaning::shift},
      {"add", 6, draw::binary, binary([](Entry a, Entry b) { return a + b; })},
      {"subtract", 2, draw::binary, binary([](Entry a, Entry b) { return a - b; })},
      {"multiply", 4, draw::binary, binary([](Entry a, Entry b) { return a * b; })},
      {"divide", 2, draw::binary, binary([](Entry a, Entry b) { return a / b; })},
      {"maximum", 1, draw::binary, binary(larger), kLoose},
      {"minimum", 1, draw::binary, binary(smaller), kLoose},

      {"less", 2, draw::comparison, binary(is_less, Type::flags)},
      {"at_least", 2, draw::comparison, binary([](Entry a, Entry b) { return is_less(b, a); }, Type::flags)},
      {"and", 2, draw::connective, binary([](Entry a, Entry b) { return a * b; }, Type::flags)},
      {"or", 2, draw::connective, binary([](Entry a, Entry b) { return a + b - a * b; }, Type::flags)},
      {"not", 2, draw::negation, unary([](Entry x) { return 1 - x; }, Type::flags)},
      {"cast", 0, nullptr, unary(detached)},
      {"where", 5, draw::where, meaning::where},

      {"masked", 6, draw::with_mask, meaning::mask, kTolerant},
      {"masked_ids", 0, nullptr, meaning::mask},
      {"keep_finite", 0, nullptr, meaning::keep_finite, kTolerant},
      {"unmask", 4, draw::with_quarters, meaning::unmask},
      {"unmask_flags", 1, draw::unmask_flags, meaning::unmask_flags},
      {"mask_of", 2, draw::mask_of, meaning::mask_of},

      {"stop_gradient", 1, draw::unary, unary(detached)},
      {"gate_gradient", 3, draw::with_mask, meaning::gate_gradient},
      {"scale_gradient", 1, draw::with_quarters, meaning::scale_gradient},
      {"custom_gradient", 3, draw::custom_gradient, meaning::custom_gradient, kLoose},
      {"apply", 2, draw::apply, meaning::apply, kLoose},

      {"sum", 3, draw::reduction, reduction(total)},
      {"mean", 3, draw::reduction, reduction(average)},
      {"max", 2, draw::reduction, reduction(largest), kLoose},
      {"min", 1, draw::reduction, reduction(smallest), kLoose},
      {"norm", 1, draw::reduction, reduction(length)},
      {"var", 1, draw::reduction, reduction(variance)},
      {"logsumexp", 1, draw::reduction, reduction(log_sum_exp)},
      {"live_count", 1, draw::reduction, meaning::live_count},
      {"softmax", 2, draw::along_axis, meaning::softmax},
      {"log_softmax", 1, draw::along_axis, meaning::log_softmax},
      {"cumsum", 2, draw::along_axis, meaning::cumsum, kLoose},
      {"cumprod", 1, draw::along_axis, meaning::among_live(meaning::running_product), kLoose},
      {"cummax", 1, draw::along_axis, meaning::among_live(meaning::running_largest), kLoose},
      {"logcumsumexp", 1, draw::along_axis, meaning::among_live(meaning::running_log_sum_exp), kLoose},
      {"roll", 1, draw::along_axis, meaning::among_live(meaning::rolled_back), kLoose},
      {"sort", 1, draw::along_axis, meaning::sorted, kLoose},
      {"last_live", 2, draw::along_axis, meaning::last_live, kLoose},
      {"layer_norm", 2, draw::layer_norm, meaning::layer_norm},

      {"mse_loss", 1, draw::loss, meaning::loss(meaning::squared_error)},
      {"l1_loss", 1, draw::loss, meaning::loss(meaning::absolute_error)},
      {"huber_loss", 1, draw::loss, meaning::loss(meaning::huber_error)},
      {"logit_loss", 1, draw::loss, meaning::loss(meaning::logit_error)},
      {"cross_entropy", 2, draw::cross_entropy, meaning::cross_entropy},

      {"nll_loss", 1, draw::cross_entropy, meaning::nll_loss, kLoose},
      {"kl_div", 1, draw::loss, meaning::loss(meaning::divergence)},
      {"soft_cross_entropy", 1, draw::alike, meaning::soft_cross_entropy, kLoose},
      {"crf", 2, draw::sequences, meaning::crf, kLoose},
      {"ctc_loss", 2, draw::sequences, meaning::ctc_loss, kLoose},
      {"reshape", 3, draw::reshape, meaning::reshape},
      {"permute", 4, draw::permute, meaning::permute},
      {"flatten", 1, draw::along_axis, meaning::flatten},
      {"unsqueeze", 1, draw::along_axis, meaning::unsqueeze},
      {"expand", 1, draw::expand, meaning::expand},
      {"flip", 2, draw::along_axis, meaning::flip},
      {"slice", 2, draw::slice, meaning::slice, kLoose},
      {"select", 2, draw::select, meaning::select, kLoose},
      {"concat", 3, draw::concat, meaning::concat},
      {"live_first", 2, draw::along_axis, meaning::live_first, kLoose},
      {"pad", 3, draw::pad, meaning::pad, kLoose},
      {"gather", 2, draw::gather, meaning::gather, kLoose},
      {"gather_rows", 2, draw::gather_rows, meaning::gather_rows, kLoose},
      {"scatter_rows", 2, draw::scatter_rows, meaning::scatter_rows, kLoose},
      {"scatter_add", 2, draw::scatter_add, meaning::scatter_add, kLoose},
      {"embedding", 2, draw::embedding, meaning::embedding, kLoose},

      {"matmul", 10, draw::matmul, meaning::matmul, kLoose | kTolerant},
      {"linear", 6, draw::linear, meaning::linear, kLoose | kTolerant},
      {"dot_attention", 4, draw::dot_attention, meaning::dot_attention, kLoose},
      {"attention_by_hand", 3, draw::attention_by_hand, nullptr},
      {"scaled_attention", 4, draw::scaled_attention, meaning::scaled_attention, kLoose},
      {"rotary", 2, draw::rotary, meaning::rotary},
      {"head_attention", 5, draw::head_attention, meaning::head_attention, kLoose},

      {"convolve", 6, draw::convolve, meaning::convolve, kLoose | kTolerant},
      {"convolve_transposed", 2, draw::convolve_transposed, meaning::convolve_transposed, kLoose},
      {"max_pool", 2, draw::pool, meaning::pool(false), kLoose},
      {"avg_pool", 2, draw::pool, meaning::pool(true), kLoose},

      {"atan", 1, draw::unary, unary(meaning::arctangent)},
      {"tan", 1, draw::unary, unary(meaning::tangent)},
      {"asin", 1, draw::unary, unary(meaning::arcsine)},
      {"elu", 1, draw::unary, unary(meaning::exponential_linear)},
      {"lgamma", 1, draw::unary, unary(meaning::log_gamma)},
      {"normal_density", 1, draw::binary, binary(meaning::normal_density)},
      {"index_select", 1, draw::index_select, meaning::index_select, kLoose},
      {"interpolate", 1, draw::along_axis, meaning::interpolate, kLoose},
      {"stft", 1, draw::unary, meaning::stft, kLoose},
      {"group_norm", 1, draw::unary, meaning::group_norm, kLoose},
      {"rnnt_loss", 1, draw::sequences, meaning::rnnt_loss, kLoose},

      {"inverse", 4, draw::matrices, meaning::of_submatrix(meaning::inverted), kLoose},
      {"cholesky", 1, draw::matrices, meaning::of_submatrix(meaning::lower_root), kLoose},
      {"matrix_exp", 1, draw::matrices, meaning::of_submatrix(meaning::exponential_series), kLoose},
      {"logdet", 1, draw::matrices, meaning::of_submatrix(meaning::log_determinant), kLoose},
      {"diagonal", 1, draw::matrices, meaning::of_submatrix(meaning::own_diagonal), kLoose},

      {"scan", 14, draw::scan, meaning::scan},
      {"cond", 3, draw::cond, meaning::cond},
      {"gated", 5, draw::gated, meaning::gated},
      {"recompute", 5, draw::recompute, meaning::recompute},
      {"derivative", 30, draw::derivative, meaning::derivative, kDerives},
      {"parameter_gradient", 12, draw::parameter_gradient, meaning::parameter_gradient, kDerives},
  };
  return ops;
}

}  // namespace oracle
