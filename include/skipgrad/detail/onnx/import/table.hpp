#pragma once

// The ONNX ops that can be imported.

#include "skipgrad/detail/onnx/import/constants.hpp"
#include "skipgrad/detail/onnx/import/control.hpp"
#include "skipgrad/detail/onnx/import/indexing.hpp"
#include "skipgrad/detail/onnx/import/normalization.hpp"
#include "skipgrad/detail/onnx/import/products.hpp"
#include "skipgrad/detail/onnx/import/recurrent.hpp"
#include "skipgrad/detail/onnx/import/resize.hpp"
#include "skipgrad/detail/onnx/import/windows.hpp"

namespace skipgrad::detail::onnx {

inline List<std::string_view> words_of(std::string_view text, char separator = ' ') {
  List<std::string_view> words;
  while (!text.empty()) {
    text.remove_prefix(std::min(text.size(), words.push_back(text.substr(0, text.find(separator))).size() + 1));
  }
  return words;
}

struct OpRule {
  const char* name;
  /// A word for each input. All that are `real`, `number` or `any` have one type. `int`, `bool` and `other` stand
  /// alone, and of a `shape` only that is read. After the word, `!` says that it must be known while tracing, `~` that
  /// it is if it can be, `?` that it may be left out, and `*` that it is repeated.
  const char* inputs;
  /// Those that are supported. `mode=a|b` limits the values, and `kernel_shape#2` their number.
  std::string attributes;
  Outputs (*import)(const Call&);
  std::size_t outputs = 1;  // at most

  /// Empty if there is no such input.
  std::string_view input(std::size_t position) const {
    const List<std::string_view> words = words_of(inputs);
    if (position < words.size()) return words[position];
    return !words.empty() && words.back().ends_with('*') ? words.back() : "";
  }

  bool marks(std::size_t position, char mark) const { return input(position).find(mark) != std::string_view::npos; }
};

inline const List<OpRule>& op_table() {
  constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();
  constexpr const char* kReducing = "axes keepdims noop_with_empty_axes";
  constexpr const char* kAttending =
      "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision";
  constexpr const char* kScanning =
      "body num_scan_inputs scan_input_axes scan_output_axes scan_input_directions=0|1 scan_output_directions=0|1";
  constexpr const char* kResizing =
      "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
      "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
      "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
      "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
      "tf_half_pixel_for_nn|tf_crop_and_resize";
  static const std::string kSliding = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations pads strides ";
  // These three activations take no alpha or beta.
  static const std::string kRecurring =
      "activations=Sigmoid|Tanh|Relu activation_alpha activation_beta clip direction=forward|reverse|bidirectional "
      "hidden_size layout";

  static const List<OpRule> kTable{
      // Entry-wise.
      {"Acos", "real", "", import_unary<arc_cosine>},
      {"Acosh", "real", "", import_unary<area_cosine>},
      {"Asin", "real", "", import_unary<arc_sine>},
      {"Asinh", "real", "", import_unary<area_sine>},
      {"Atan", "real", "", import_unary<arc_tangent>},
      {"Atanh", "real", "", import_unary<area_tangent>},
      {"Ceil", "real", "", import_unary<ceil>},
      {"Cos", "real", "", import_unary<cos>},
      {"Cosh", "real", "", import_unary<hyperbolic_cosine>},
      {"Erf", "real", "", import_unary<erf>},
      {"Exp", "real", "", import_unary<exp>},
      {"Floor", "real", "", import_unary<floor>},
      {"HardSwish", "real", "", import_unary<hard_swish>},
      {"IsNaN", "real", "", import_unary<is_nan>},
      {"Log", "real", "", import_unary<log>},
      {"Mish", "real", "", import_unary<mish>},
      {"Reciprocal", "real", "", import_unary<reciprocal>},
      {"Round", "real", "", import_unary<round>},
      {"Sigmoid", "real", "", import_unary<sigmoid>},
      {"Sin", "real", "", import_unary<sin>},
      {"Sinh", "real", "", import_unary<hyperbolic_sine>},
      {"Softplus", "real", "", import_unary<softplus>},
      {"Softsign", "real", "", import_unary<softsign>},
      {"Sqrt", "real", "", import_unary<sqrt>},
      {"Tan", "real", "", import_unary<tangent>},
      {"Tanh", "real", "", import_unary<tanh>},
      {"Abs", "number", "", import_unary<magnitude>},
      {"Neg", "number", "", import_unary<negated>},
      {"Relu", "number", "", import_unary<rectified>},
      {"Sign", "number", "", import_unary<signum>},
      {"Not", "bool", "", import_unary<logical_not>},
      {"Celu", "real", "alpha", import_activation<celu_of>},
      {"Elu", "real", "alpha", import_activation<elu_of>},
      {"Gelu", "real", "approximate=none|tanh", import_activation<gelu_of>},
      {"HardSigmoid", "real", "alpha beta", import_activation<hard_sigmoid_of>},
      {"IsInf", "real", "detect_negative detect_positive", import_activation<is_infinite_of>},
      {"LeakyRelu", "real", "alpha", import_activation<leaky_relu_of>},
      {"Selu", "real", "alpha gamma", import_activation<selu_of>},
      {"Shrink", "real", "bias lambd", import_activation<shrink_of>},
      {"Swish", "real", "alpha", import_activation<swish_of>},
      {"ThresholdedRelu", "real", "alpha", import_activation<thresholded_relu_of>},
      {"Cast", "any", "to=1|6|7|9|11 saturate round_mode", import_activation<cast_of>},
      {"CastLike", "any other", "saturate round_mode", import_activation<cast_like_of>},
      {"Add", "number number", "", import_binary<plus>},
      {"Sub", "number number", "", import_binary<minus>},
      {"Mul", "number number", "", import_binary<times>},
      {"Div", "number number", "", import_binary<quotient>},
      {"Less", "number number", "", import_binary<less>},
      {"LessOrEqual", "number number", "", import_binary<less_equal>},
      {"Greater", "number number", "", import_binary<greater>},
      {"GreaterOrEqual", "number number", "", import_binary<greater_equal>},
      {"Equal", "any any", "", import_binary<equal>},
      {"PRelu", "real real", "", import_binary<with_slopes>},
      {"And", "bool bool", "", import_binary<logical_and>},
      {"Or", "bool bool", "", import_binary<logical_or>},
      {"Xor", "bool bool", "", import_binary<not_equal>},
      {"Sum", "number*", "", import_binary<plus>},
      {"Max", "number*", "", import_binary<larger>},
      {"Min", "number*", "", import_binary<smaller>},
      {"Mean", "real*", "", import_mean},
      {"Mod", "number number", "fmod", import_mod},
      {"Pow", "number other~", "", import_pow},
      {"Clip", "number number? number?", "min max", import_clip},
      {"Where", "bool any any", "", import_where},
      {"Identity", "any", "", import_identity},
      {"Dropout", "real other!? bool!?", "ratio seed", import_dropout, 2},

      // Along axes.
      {"ReduceSum", "number int!?", kReducing, import_reduction<sum_of>},
      {"ReduceMean", "number int!?", kReducing, import_reduction<mean_of>},
      {"ReduceProd", "number int!?", kReducing, import_reduction<product_of, OfNone::one>},
      {"ReduceMax", "any int!?", kReducing, import_reduction<extreme_of<true>, OfNone::lowest>},
      {"ReduceMin", "any int!?", kReducing, import_reduction<extreme_of<false>, OfNone::highest>},
      {"ReduceL1", "number int!?", kReducing, import_reduction<sum_of_magnitudes>},
      {"ReduceL2", "real int!?", kReducing, import_reduction<length_of>},
      {"ReduceSumSquare", "number int!?", kReducing, import_reduction<sum_of_squares>},
      {"ReduceLogSum", "real int!?", kReducing, import_reduction<log_of_sum, OfNone::lowest>},
      {"ReduceLogSumExp", "real int!?", kReducing, import_reduction<log_sum_exp_of, OfNone::lowest>},
      {"ArgMax", "number", "axis keepdims select_last_index", import_position_of_extreme<true>},
      {"ArgMin", "number", "axis keepdims select_last_index", import_position_of_extreme<false>},
      {"Softmax", "real", "axis", import_softmax<softmax_along>},
      {"LogSoftmax", "real", "axis", import_softmax<log_softmax_along>},
      {"Hardmax", "real", "axis", import_softmax<hardmax_along>},
      {"CumSum", "number int!", "exclusive reverse", import_cumsum},
      {"TopK", "number int!?", "axis k largest sorted", import_top_k, 2},

      // Constants and shapes.
      {"Constant", "", "value value_float value_floats value_int value_ints", import_constant},
      {"ConstantOfShape", "int!", "value", import_constant_of_shape},
      {"Shape", "shape", "start end", import_shape},
      {"Size", "shape", "", import_size},
      {"Range", "number! number! number!", "", import_range},
      {"EyeLike", "shape", "k dtype=1|6|7|9|11", import_eye_like},
      {"Reshape", "any int!", "allowzero", import_reshape},
      {"Flatten", "any", "axis", import_flatten},
      {"Squeeze", "any int!?", "axes", import_squeeze},
      {"Unsqueeze", "any int!?", "axes", import_unsqueeze},
      {"Transpose", "any", "perm", import_transpose},
      {"Expand", "any int!", "", import_expand},
      {"Tile", "any int!", "", import_tile},
      {"Concat", "any*", "axis", import_concat},
      {"Split", "any int!?", "axis split num_outputs", import_split, kAnyNumber},
      {"Slice", "any int!? int!? int!? int!?", "starts ends axes", import_slice},
      {"Pad", "any int!? any!? int!?", "pads value mode=constant|reflect|edge|wrap", import_pad},
      {"DepthToSpace", "any", "blocksize mode=DCR|CRD", import_depth_to_space},
      {"SpaceToDepth", "any", "blocksize", import_space_to_depth},
      {"Trilu", "any int!?", "upper", import_trilu},
      {"Resize", "any other!? other!? int!?", kResizing, import_resize},
      {"Upsample", "any other!", "mode=nearest|linear", import_resize},

      // Indexing.
      {"Gather", "any int~", "axis", import_gather},
      {"GatherElements", "any int", "axis", import_gather_elements},
      {"GatherND", "any int", "batch_dims", import_gather_nd},
      {"Scatter", "any int any", "axis", import_scatter_elements},
      {"ScatterElements", "any int any", "axis reduction=none|add", import_scatter_elements},
      {"ScatterND", "any int~ any", "reduction=none|add", import_scatter_nd},
      {"OneHot", "other other! any", "axis", import_one_hot},
      {"ReverseSequence", "any int", "batch_axis time_axis", import_reverse_sequence},

      // Products, attention and signals.
      {"MatMul", "real real", "", import_matmul},
      {"Gemm", "real real real?", "alpha beta transA transB", import_gemm},
      {"Einsum", "real*", "equation", import_einsum},
      {"Det", "real", "", import_det},
      {"Attention", "real real real other? real? real? int?", kAttending, import_attention, 4},
      {"RotaryEmbedding", "real real real int?", "interleaved num_heads rotary_embedding_dim", import_rotary_embedding},
      {"DFT", "real int!? int!?", "axis inverse onesided", import_dft},
      {"STFT", "real int! real? int!?", "onesided", import_stft},
      {"HannWindow", "int!", "periodic output_datatype=1|11", import_hann_window},
      {"HammingWindow", "int!", "periodic output_datatype=1|11", import_hamming_window},
      {"BlackmanWindow", "int!", "periodic output_datatype=1|11", import_blackman_window},

      // Windows.
      {"Conv", "real real real?", kSliding + "kernel_shape#2 group", import_conv},
      {"ConvTranspose", "real real real?", kSliding + "kernel_shape#2 group output_padding output_shape",
       import_conv_transpose},
      {"MaxPool", "real", kSliding + "kernel_shape ceil_mode storage_order", import_max_pool},
      {"AveragePool", "real", kSliding + "kernel_shape ceil_mode count_include_pad", import_average_pool},
      {"LpPool", "real", kSliding + "kernel_shape ceil_mode p", import_lp_pool},
      {"GlobalAveragePool", "real", "", import_global_pool<mean_of>},
      {"GlobalMaxPool", "real", "", import_global_pool<extreme_of<true>>},
      {"LRN", "real", "alpha beta bias size", import_lrn},

      // Normalisation and losses.
      {"BatchNormalization", "real real real real real", "epsilon momentum spatial=1 training_mode",
       import_batch_normalization, 3},
      {"LayerNormalization", "real real real?", "axis epsilon stash_type", import_layer_normalization<true>, 3},
      {"RMSNormalization", "real real", "axis epsilon stash_type", import_layer_normalization<false>},
      {"GroupNormalization", "real real real", "epsilon num_groups stash_type", import_group_normalization},
      {"InstanceNormalization", "real real real", "epsilon", import_instance_normalization},
      {"MeanVarianceNormalization", "real", "axes", import_mean_variance_normalization},
      {"LpNormalization", "real", "axis p=1|2", import_lp_normalization},
      {"NegativeLogLikelihoodLoss", "real int real?", "ignore_index reduction=none|sum|mean",
       import_negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", "real int real?", "ignore_index reduction=none|sum|mean",
       import_softmax_cross_entropy, 2},

      // Loops and branches.
      {"RNN", "real real real real? int? real?", kRecurring, import_rnn, 2},
      {"GRU", "real real real real? int? real?", kRecurring + " linear_before_reset", import_gru, 2},
      {"LSTM", "real real real real? int? real? real? real?", kRecurring + " input_forget=0", import_lstm, 3},
      {"If", "bool~", "then_branch else_branch", import_if, kAnyNumber},
      {"Scan", "other*", kScanning, import_scan, kAnyNumber},
  };
  return kTable;
}

/// Null if the op is not supported.
inline const OpRule* rule_for(std::string_view op) {
  for (const OpRule& rule : op_table()) {
    if (op == rule.name) return &rule;
  }
  return nullptr;
}

}  // namespace skipgrad::detail::onnx
