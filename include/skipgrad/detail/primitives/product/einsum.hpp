#pragma once

// Einstein's sums, as products of two operands at a time from the left.

#include <cctype>
#include <string_view>

#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// A value with a letter for each axis. The axes of an ellipsis are digits, counted from the right.
struct Lettered {
  Value value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  int axis(char letter) const { return static_cast<int>(letters.find(letter)); }
  Index size(char letter) const { return value.shape()[axis(letter)]; }

  Shape sizes(const std::string& of) const {
    Shape shape;
    for (const char letter : of) shape.push_back(size(letter));
    return shape;
  }

  WaysOf along(const std::string& some) const {
    Variation axes = 0;
    for (const char letter : some) axes |= along_axis(axis(letter));
    return {value, axes};
  }

  Value arranged(const std::string& wanted) const {
    List<int> order;
    for (const char letter : wanted) order.push_back(axis(letter));
    return permute(value, order);
  }

  /// Takes the diagonal of a letter that it has twice, and sums over those that are not `wanted`.
  void reduce_to(const std::string& wanted) {
    for (int at = value.rank() - 1; at >= 0; --at) {
      const int first = axis(letters[at]);
      if (first == at && wanted.find(letters[at]) != std::string::npos) continue;
      const Shape& shape = value.shape();
      if (shape[first] != shape[at])
        fail("einsum", {"\"", letters.substr(at, 1), "\" names two axes of different sizes in ", shape, "."});
      const auto numbers = [&](int along) {
        return reshape(numbered(shape[at]), padded({}, shape.rank()).with(along, shape[at]));
      };
      value = sum(first == at ? value : restrict(value, raw_mask(equal(numbers(first), numbers(at)))), {at});
      letters.erase(at, 1);
    }
  }
};

/// The product of two, summed over the letters that they share and that are not `wanted`.
inline Lettered contract(Lettered a, Lettered b, const std::string& wanted) {
  a.reduce_to(wanted + b.letters);
  b.reduce_to(wanted + a.letters);
  std::string batch;
  std::string summed;
  std::string rows;
  std::string columns;
  for (const char letter : a.letters) {
    std::string& shared = wanted.find(letter) != std::string::npos ? batch : summed;
    (b.has(letter) ? shared : rows) += letter;
  }
  for (const char letter : b.letters) columns += a.has(letter) ? "" : std::string(1, letter);
  for (const char letter : batch + summed) {
    if (a.size(letter) != b.size(letter) && a.size(letter) != 1 && b.size(letter) != 1)
      fail("einsum", {a.value.shape(), " and ", b.value.shape(), " differ along an axis that they share."});
    const Index size = a.size(letter) == 1 ? b.size(letter) : a.size(letter);
    for (Lettered* each : {&a, &b})
      each->value = expand(each->value, each->value.shape().with(each->axis(letter), size));
  }
  const Shape shape = a.sizes(batch + rows) + b.sizes(columns);
  if (summed.empty()) {
    const auto with_ones = [&](Value x, Range ones) {
      const auto first = static_cast<int>(ones.begin);
      return reshape(x, padded(x.shape().before(first), static_cast<int>(ones.end)) + x.shape().from(first),
                     {.says = Remark::reshaped, .added = along_axes(ones)});
    };
    const Value left = with_ones(a.arranged(batch + rows), {a.value.rank(), shape.rank()});
    return {left * with_ones(b.arranged(batch + columns), {std::ssize(batch), a.value.rank()}), batch + rows + columns};
  }
  const Index depth = a.sizes(summed).size();
  const Index width = b.sizes(columns).size();
  const Shape outer = batch.empty() ? a.sizes(rows) : a.sizes(batch) + Shape{a.sizes(rows).size()};
  // The right operand keeps its last axis last, so that its rows are moved whole.
  const bool is_transposed = summed.find(b.letters.back()) != std::string::npos;
  const auto multiply = [&](Value first, Value second) {
    const Value left = reshape(Lettered{first, a.letters}.arranged(batch + rows + summed), outer + Shape{depth});
    const Value arranged =
        Lettered{second, b.letters}.arranged(batch + (is_transposed ? columns + summed : summed + columns));
    const Value right = is_transposed ? transpose(reshape(arranged, b.sizes(batch) + Shape{width, depth}), -2, -1)
                                      : reshape(arranged, b.sizes(batch) + Shape{depth, width});
    return reshape(matmul(left, right), shape);
  };
  return {contracting(a.along(summed), b.along(summed), multiply), batch + rows + columns};
}

/// Replaces an ellipsis by the digits of so many axes.
inline std::string spelled_out(std::string_view equation, std::string term, int axes) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!all_of(term, [](unsigned char letter) { return std::isalpha(letter); }))
    fail("einsum",
         {"\"", std::string(equation), "\" may hold only letters, commas, one ... for each term, and one ->."});
  for (int axis = 0; dots != std::string::npos && axis < axes; ++axis)
    term.insert(dots, 1, static_cast<char>('0' + axis));
  return term;
}

SKIPGRAD_API Value einsum(std::string_view equation, const List<Value>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  if (std::count(inputs.begin(), inputs.end(), ',') + 1 != std::ssize(operands))
    fail("einsum", {"\"", text, "\" does not have a term for each of the ", operands.size(), " operands."});
  List<Lettered> terms;
  std::string all;
  int most_dotted = 0;
  for (std::size_t start = 0; terms.size() < operands.size(); start = inputs.find(',', start) + 1) {
    const std::string term = inputs.substr(start, inputs.find(',', start) - start);
    const Value operand = operands[terms.size()];
    const int dotted = operand.rank() - static_cast<int>(spelled_out(text, term, 0).size());
    all += terms.push_back({operand, spelled_out(text, term, dotted)}).letters;
    if (std::ssize(terms.back().letters) != operand.rank())
      fail("einsum", {"\"", term, "\" does not name the axes of ", operand.shape(), "."});
    most_dotted = std::max(most_dotted, dotted);
  }
  std::string result = spelled_out(text, arrow == std::string::npos ? "..." : text.substr(arrow + 2), most_dotted);
  for (char letter = 'A'; letter <= 'z' && arrow == std::string::npos; ++letter)
    result.append(std::count(all.begin(), all.end(), letter) == 1 ? 1 : 0, letter);
  for (const char letter : result) {
    if (all.find(letter) == std::string::npos || std::count(result.begin(), result.end(), letter) > 1)
      fail("einsum", {"each letter of the result of \"", text, "\" must be there once, and in an operand."});
  }
  Lettered total = terms[0];
  all.erase(0, total.letters.size());
  for (std::size_t i = 1; i < terms.size(); ++i)
    total = contract(total, terms[i], result + all.erase(0, terms[i].letters.size()));
  total.reduce_to(result);
  return total.arranged(result);
}

}  // namespace skipgrad::detail
