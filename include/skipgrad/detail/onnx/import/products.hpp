#pragma once

// The rules of ONNX's matrix products, attention and Fourier transforms.

#include <cmath>
#include <numbers>

#include "skipgrad/detail/onnx/import/call.hpp"

namespace skipgrad::detail::onnx {

/// Rows times one matrix, which is read as it is stored.
inline Value times_matrix(const Call& call, Value rows, const Array& matrix, Value addend) {
  if (rows.rank() == 0 || rows.shape()[-1] != matrix.size(0))
    call.refuse({rows.shape(), " and ", matrix.shape(), " differ in their inner size."});
  return linear(rows, matrix.stored, matrix.place(0) == 0 ? Stored::plain : Stored::transposed, addend);
}

inline Outputs import_matmul(const Call& call) {
  const Array& a = call[0];
  const bool has_one_matrix = call[1].rank() == 2 && a.rank() > 0 && call[1].stored.live() == kAll;
  if (!has_one_matrix) return checked_matmul(a.plain(), call[1].plain());
  const Places places = a.place(-1) == a.rank() - 1 ? a.places : in_order(a.rank());
  return Array(times_matrix(call, a.stored_as(places), call[1], {}), places);
}

inline Outputs import_gemm(const Call& call) {
  const auto matrix = [&](std::size_t input, const char* transposes) {
    call.require_rank(input, 2, 2);
    return call.flag(transposes) ? call[input].transposed({1, 0}) : call[input];
  };
  const Value a = matrix(0, "transA").plain() * call.number("alpha", 1);
  const Array b = matrix(1, "transB");
  const double beta = call.number("beta", 1);
  if (!call.has(2) || beta == 0) return times_matrix(call, a, b, {});
  const Value addend = call[2].plain() * beta;
  return addend.shape() == Shape{b.size(1)} ? times_matrix(call, a, b, addend) : times_matrix(call, a, b, {}) + addend;
}

inline Outputs import_einsum(const Call& call) {
  List<Value> operands;
  for (const Array& operand : call.inputs) operands.push_back(operand.plain());
  return einsum(call.text("equation", ""), operands);
}

inline Outputs import_det(const Call& call) { return determinant(call[0].plain()); }

/// To [rows, heads, steps, width], from that or from [rows, steps, heads * width].
inline Array heads_of(const Call& call, std::size_t input, const char* count) {
  call.require_rank(input, 3, 4);
  const Array& x = call[input];
  if (x.rank() == 4) return x;
  const Index heads = std::max<Index>(1, call.integer(count));
  return {checked_reshape(x.plain(), {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3}};
}

inline Array heads_joined(const Array& heads) {
  return checked_reshape(heads.stored_as({0, 2, 1, 3}), {heads.size(0), heads.size(2), heads.size(1) * heads.size(3)});
}

/// Repeats each key head for the query heads that share it.
inline Value for_each_query_head(const Call& call, Value x, Index heads) {
  const Shape shape = x.shape();
  if (shape[1] == heads) return x;
  if (shape[1] == 0 || heads % shape[1] != 0)
    call.refuse({heads, " heads do not divide among ", shape[1], " key heads."});
  return reshape(expand(unsqueeze(x, 2), shape.inserted(2, heads / shape[1])), shape.with(1, heads));
}

/// It is written by hand, as any stage of the scores may be an output. The compiler finds attention in that.
inline Outputs import_attention(const Call& call) {
  enum Input { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kLengths };
  const auto memory = [&](Input present, Input past) {
    const Value own = heads_of(call, present, "kv_num_heads").plain();
    return call.has(past) ? checked_concat({call[past].plain(), own}, 2) : own;
  };
  const Value queries = heads_of(call, kQueries, "q_num_heads").plain();
  const Value keys = memory(kKeys, kPastKeys);
  const Value values = memory(kValues, kPastValues);
  const Index heads = queries.shape()[1];
  const Index positions = keys.shape()[2];
  const double scale = call.number("scale", 1 / std::sqrt(static_cast<double>(queries.shape()[3])));
  const Value product = checked_matmul(queries, transpose(for_each_query_head(call, keys, heads), 2, 3)) * scale;

  Value biased = product;
  List<Value> visible;
  if (call.has(kMask)) {
    call.require_rank(kMask, 1, 4);
    const bool is_bias = call[kMask].dtype != DType::boolean;
    Value mask = call[kMask].plain();
    if (mask.shape()[-1] < positions) mask = pad(mask, -1, 0, positions - mask.shape()[-1], is_bias ? -kInfinity : 0);
    if (is_bias) biased = biased + converted(mask, product.dtype());
    if (!is_bias || call.has_attribute("softcap"))
      visible.push_back(is_bias ? not_equal(mask, number_like(mask, -kInfinity)) : mask);
  }
  const Value key = positions_along(4, 3, positions);
  if (call.flag("is_causal")) {
    const auto past = static_cast<double>(call.has(kPastKeys) ? call[kPastKeys].size(2) : 0);
    visible.push_back(less_equal(key, positions_along(4, 2, queries.shape()[2]) + past));
  }
  if (call.has(kLengths)) visible.push_back(less(key, checked_reshape(call[kLengths].plain(), {-1, 1, 1, 1})));
  const auto hidden = [&](Value scores) {
    for (const Value flags : visible) scores = choose_where(flags, scores, number_like(scores, -kInfinity));
    return scores;
  };
  const double cap = call.number("softcap", 0);
  const Value capped = hidden(cap > 0 ? tanh(biased / cap) * cap : biased);
  const Value weights = softmax(capped, -1, false);
  const Array context = checked_matmul(weights, for_each_query_head(call, values, heads));
  const std::array stages{product, hidden(biased), capped, weights};
  return {call[kQueries].rank() == 3 ? heads_joined(context) : context, keys, values,
          stages[call.integer("qk_matmul_output_mode", 0)]};
}

inline Outputs import_rotary_embedding(const Call& call) {
  const Places by_steps{0, 2, 1, 3};
  const Value x = heads_of(call, 0, "num_heads").stored_as(by_steps);
  const Index width = call.integer("rotary_embedding_dim", 0) > 0 ? call.integer("rotary_embedding_dim") : x.shape()[3];
  const auto waves = [&](std::size_t input) {
    const Value by_token = call.has(3) ? embedding(call[3].plain(), call[input].plain()) : call[input].plain();
    return unsqueeze(checked_slice(by_token, -1, 0, width / 2), 2);
  };
  const Value cosines = waves(1);
  const Value sines = waves(2);
  const int pair_axis = call.flag("interleaved") ? 4 : 3;
  const Value pairs =
      checked_reshape(checked_slice(x, 3, 0, width), x.shape().with(3, width / 2).inserted(pair_axis, 2));
  const Value a = select(pairs, pair_axis, 0);
  const Value b = select(pairs, pair_axis, 1);
  const Value turned = checked_concat(
      {unsqueeze(a * cosines - b * sines, pair_axis), unsqueeze(b * cosines + a * sines, pair_axis)}, pair_axis);
  Value result = checked_reshape(turned, x.shape().with(3, width));
  if (width < x.shape()[3]) result = checked_concat({result, checked_slice(x, 3, width, kToEnd)}, 3);
  return call[0].rank() == 3 ? heads_joined({result, by_steps}) : Array(result, by_steps);
}

/// A discrete Fourier transform as a weight of [frequencies * 2, length, parts]. A real signal has one part.
inline Value fourier_basis(DType dtype, Index length, Index frequencies, Index parts, bool is_inverse) {
  checked_count("Fourier transform", 2.0 * static_cast<double>(length * frequencies) * static_cast<double>(parts));
  const double scale = is_inverse ? 1 / static_cast<double>(length) : 1;
  List<double> entries;
  for (Index row = 0; row < 2 * frequencies; ++row) {
    for (Index i = 0; i < length; ++i) {
      const double turns = static_cast<double>(row / 2 * i % length) / static_cast<double>(length);
      const double cosine = scale * std::cos(2 * std::numbers::pi * turns);
      const double sine = scale * std::sin(2 * std::numbers::pi * (is_inverse ? turns : -turns));
      entries.push_back(row % 2 == 0 ? cosine : sine);
      if (parts == 2) entries.push_back(row % 2 == 0 ? -sine : cosine);
    }
  }
  return constant_of(dtype, {2 * frequencies, length, parts}, entries);
}

inline Index parts_of_signal(const Call& call, Index length) {
  const Index parts = call[0].size(-1);
  if (parts < 1 || parts > 2 || length < 1)
    call.refuse({"it cannot transform ", length, " samples of ", call[0].shape(), "."});
  return parts;
}

inline Outputs import_dft(const Call& call) {
  const Array& x = call[0];
  call.require_rank(0, 2);
  const int axis = x.axis(call.has(2) ? call.known_integer(2) : call.integer("axis", call.opset < 20 ? 1 : -2));
  if (axis == x.rank() - 1) call.refuse({"the last axis holds the real and imaginary parts."});
  if (call.flag("inverse") && call.flag("onesided")) call.refuse({"an inverse that is onesided is not supported."});
  if (!call.has(1)) call.require_no_padding(x, axis, "its length");
  const Index length = call.has(1) ? call.known_integer(1) : x.size(axis);
  const Index parts = parts_of_signal(call, length);
  const Index frequencies = call.flag("onesided") ? length / 2 + 1 : length;
  const Index used = std::min(length, x.size(axis));
  const Value basis = slice(fourier_basis(x.dtype, length, frequencies, parts, call.flag("inverse")), 1, 0, used);

  const Places places = with_axis_at(x.rank(), axis, x.rank() - 2);
  const Value signal = slice(x.stored_as(places), x.rank() - 2, 0, used);
  const Shape rows = signal.shape().before(x.rank() - 2);
  const Value spectrum = linear(reshape(signal, rows + Shape{used * parts}),
                                reshape(basis, {2 * frequencies, used * parts}), Stored::transposed, {});
  return Array(reshape(spectrum, rows + Shape{frequencies, 2}), places);
}

/// A convolution with the windowed basis, so frames of padding are dead.
inline Outputs import_stft(const Call& call) {
  call.require_rank(0, 3, 3);
  const Index length = call.has(3) ? call.known_integer(3) : call[2].shape().size();
  call.require_shape(2, {length});
  const Index frequencies = call.flag("onesided", true) ? length / 2 + 1 : length;
  Value weight =
      transpose(fourier_basis(call[0].dtype, length, frequencies, parts_of_signal(call, length), false), 1, 2);
  if (call.has(2)) weight = weight * call[2].stored;
  const Value frames =
      convolve("STFT", call[0].plain(), weight, {}, {{1, length}, {1, call.known_integer(1)}, {0, 0}}, 1);
  return reshape(frames, frames.shape().before(2) + Shape{frequencies, 2});
}

}  // namespace skipgrad::detail::onnx
