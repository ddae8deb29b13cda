#pragma once

// The kinds of op that can be exported, besides leaves, views and the nodes of loops. A fused op that is not here is
// exported by its definition.

#include "skipgrad/detail/onnx/export/formulas.hpp"
#include "skipgrad/detail/onnx/export/movement.hpp"
#include "skipgrad/detail/onnx/export/reductions.hpp"
#include "skipgrad/detail/onnx/export/windows.hpp"

namespace skipgrad::detail::onnx {

struct KindRule {
  std::string_view kind;
  const char* same;  // the ONNX op that takes the same inputs, if there is one
  Results (*write)(const Source&) = nullptr;
};

/// Null if there is none.
inline const KindRule* rule_for_kind(std::string_view kind) {
  static const List<KindRule> kTable{
      {"abs", "Abs"},
      {"add", "Add"},
      {"ceil", "Ceil"},
      {"divide", "Div"},
      {"equal", "Equal"},
      {"erf", "Erf"},
      {"exp", "Exp"},
      {"floor", "Floor"},
      {"less", "Less"},
      {"less_equal", "LessOrEqual"},
      {"log", "Log"},
      {"logsumexp", "Log"},
      {"maximum", "Max"},
      {"minimum", "Min"},
      {"multiply", "Mul"},
      {"pow", "Pow"},
      {"relu", "Relu"},
      {"round", "Round"},
      {"sigmoid", "Sigmoid"},
      {"sign", "Sign"},
      {"sin", "Sin"},
      {"softplus", "Softplus"},
      {"sqrt", "Sqrt"},
      {"stddev", "Sqrt"},
      {"subtract", "Sub"},
      {"tanh", "Tanh"},

      {"argsort", nullptr, export_argsort},
      {"atan2", nullptr, export_atan2},
      {"batched_matmul", nullptr, export_batched_matmul},
      {"by_rows", nullptr, export_unchanged},
      {"cast", nullptr, export_cast},
      {"check_range", nullptr, export_unchanged},
      {"concat", nullptr, export_concat},
      {"constant", nullptr, export_constant},
      {"conv", nullptr, export_convolution},
      {"copy", nullptr, export_unchanged},
      {"cos", nullptr, export_cos},
      {"cumsum", nullptr, export_cumsum},
      {"cumsum_of_rows", nullptr, export_cumsum_of_rows},
      {"embedding", nullptr, export_look_up},
      {"expand", nullptr, export_expand},
      {"expm1", nullptr, export_expm1},
      {"extreme", nullptr, export_extreme},
      {"fill", nullptr, export_expand},
      {"flip", nullptr, export_flip},
      {"gather_rows", nullptr, export_gather_rows},
      {"gelu", nullptr, export_gelu},
      {"leaky_relu", nullptr, export_leaky_relu},
      {"least_variance", nullptr, export_least_variance},
      {"leave_out_dead", nullptr, export_unchanged},
      {"log1p", nullptr, export_log1p},
      {"logaddexp", nullptr, export_logaddexp},
      {"look_up", nullptr, export_look_up},
      {"mask_any", nullptr, export_any},
      {"mask_first", nullptr, export_first_entries},
      {"mask_logic", nullptr, export_decision},
      {"mask_pad", nullptr, export_pad},
      {"mask_rearrange", nullptr, export_rearrange},
      {"mask_reshape", nullptr, export_reshape},
      {"mask_spread", nullptr, export_spread},
      {"mask_up_to_last", nullptr, export_up_to_last},
      {"mask_windows", nullptr, export_window_mask},
      {"matmul", nullptr, export_matmul},
      {"max_pool", nullptr, export_max_pool},
      {"move_by_index", nullptr, export_move_by_index},
      {"norm_scale", nullptr, export_norm_scale},
      {"not_equal", nullptr, export_not_equal},
      {"open", nullptr, export_unchanged},
      {"pad", nullptr, export_pad},
      {"permute", nullptr, export_permute},
      {"remainder", nullptr, export_remainder},
      {"replace_where", nullptr, export_where},
      {"reshape", nullptr, export_reshape},
      {"reshape_rows", nullptr, export_reshape},
      {"rotary", nullptr, export_rotary},
      {"rsqrt", nullptr, export_rsqrt},
      {"scatter_rows", nullptr, export_scatter_rows},
      {"silu", nullptr, export_silu},
      {"slice", nullptr, export_slice},
      {"softmax", nullptr, export_softmax},
      {"split", nullptr, export_split},
      {"square", nullptr, export_square},
      {"sum", nullptr, export_sum},
      {"sum_across_rows", nullptr, export_sum},
      {"sum_pool", nullptr, export_sum_pool},
      {"sum_rows", nullptr, export_sum},
      {"sum_stored_rows", nullptr, export_sum},
      {"unmask", nullptr, export_where},
      {"where", nullptr, export_where},
  };
  for (const KindRule& rule : kTable) {
    if (rule.kind == kind) return &rule;
  }
  return nullptr;
}

}  // namespace skipgrad::detail::onnx
