#pragma once

// A value as an ONNX graph sees it. Its axes may be stored in another order, so a Transpose costs nothing by itself,
// and the channels stay last from one convolution to the next.

#include <numeric>

#include "skipgrad/detail/onnx/proto.hpp"
#include "skipgrad/skipgrad.hpp"

namespace skipgrad::detail::onnx {

/// The most entries of a value that is computed while tracing.
inline constexpr Index kMostKnownEntries = Index{1} << 24;

inline Index checked_count(const char* op, double count) {
  if (!(count >= 0 && count <= kMostKnownEntries))
    fail(op, {"it needs a table of ", count, " entries, but the limit is ", kMostKnownEntries, "."});
  return static_cast<Index>(count);
}

/// For each axis, where it is stored.
using Places = List<int>;

inline Places in_order(int rank) {
  Places places(rank);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

/// All in order, except that `axis` is stored at `place`.
inline Places with_axis_at(int rank, int axis, int place) {
  Places places;
  for (int own = 0, next = 0; own < rank; ++own) {
    if (next == place) ++next;
    places.push_back(own == axis ? place : next++);
  }
  return places;
}

/// For [rows, channels, positions...].
inline Places channels_last(int rank) { return with_axis_at(rank, 1, rank - 1); }

/// Where an exporter means "to the end", it writes the largest 64-bit number. With `saturates` that becomes the largest
/// int. Any other entry that does not fit is an error.
inline Value as_constant(const TensorProto& tensor, DType dtype, bool saturates = false) {
  constexpr double kEndless = 0x1p62;
  constexpr double kLargestInt = std::numeric_limits<int>::max();
  const std::string where = join({"\"", tensor.name, "\""});
  TensorProto converted{.type = data_type_of(dtype)};
  for (Index i = 0, size = tensor.shape.size(); i < size; ++i) {
    double entry = tensor.at(i);
    if (dtype == DType::i32 && saturates && std::abs(entry) >= kEndless) entry = std::copysign(kLargestInt, entry);
    converted.push_back(dtype == DType::i32 ? checked_entry<int>(where, entry) : entry);
  }
  return constant({tensor.shape, dtype}, converted.bytes.data());
}

struct Array {
  Value stored{};  // a known one has none until a node reads it as data
  Places places{};
  DType dtype = DType::f32;
  std::shared_ptr<const TensorProto> known{};  // its entries, if tracing knows them

  Array() = default;
  Array(Value value) : Array(value, in_order(value.rank())) {}
  Array(Value value, Places order) : stored(value), places(std::move(order)), dtype(value.dtype()) {}
  Array(std::shared_ptr<const TensorProto> entries, DType real)
      : places(in_order(entries->shape.rank())), dtype(dtype_for(entries->type, real)), known(std::move(entries)) {}

  bool is_given() const { return stored || known; }
  int rank() const { return static_cast<int>(places.size()); }

  Shape shape() const {
    if (known) return known->shape;
    Shape shape;
    for (const int own : places) shape.push_back(stored.shape()[own]);
    return shape;
  }

  /// An axis, counted from the front.
  int axis(Index given) const { return shape().resolve(static_cast<int>(given), "axis"); }
  int place(Index given) const { return places[axis(given)]; }
  Index size(Index given) const { return shape()[axis(given)]; }

  /// Another value that is stored in the same order.
  Array like(Value value) const { return {value, places}; }

  Value stored_as(const Places& wanted) const {
    if (wanted.size() != places.size()) fail("shape", {shape(), " needs ", wanted.size(), " axes."});
    List<int> order(places.size());
    for (int own = 0; own < rank(); ++own) order[wanted[own]] = places[own];
    Shape moved;
    int last_long_axis = -1;
    bool moves_entries = false;
    for (const int own : order) {
      moved.push_back(stored.shape()[own]);
      if (stored.shape()[own] == 1) continue;
      moves_entries = moves_entries || own < last_long_axis;
      last_long_axis = own;
    }
    // Even along an axis of size 1, a mask says which axis is padded.
    return moves_entries || stored.live() != kAll ? permute(stored, order) : reshape(stored, moved);
  }

  Value plain() const { return stored_as(in_order(rank())); }

  /// Axis i of the result is axis `order[i]`.
  Array transposed(const Indices& order) const {
    Places moved;
    for (const Index own : order) moved.push_back(place(own));
    const Places all = in_order(rank());
    if (!std::is_permutation(moved.begin(), moved.end(), all.begin(), all.end()))
      fail("perm", {"it must name each axis of ", shape(), " once."});
    return {stored, moved};
  }

  /// A value that has `count` axes where this has the one `replaced`.
  Array with_axis_replaced(Value value, int replaced, int count) const {
    const int first = places[replaced];
    Places order;
    for (int own = 0; own < rank(); ++own) {
      if (own != replaced) order.push_back(places[own] > first ? places[own] + count - 1 : places[own]);
      for (int i = 0; own == replaced && i < count; ++i) order.push_back(first + i);
    }
    return {value, order};
  }

  Array squeezed(int dropped) const { return with_axis_replaced(squeeze(stored, places[dropped]), dropped, 0); }

  /// The new axis is stored behind the one before it.
  Array unsqueezed(int added) const {
    const int new_place = added == 0 ? 0 : places[added - 1] + 1;
    Places order;
    for (int own = 0; own <= rank(); ++own) {
      if (own == added) order.push_back(new_place);
      if (own < rank()) order.push_back(places[own] >= new_place ? places[own] + 1 : places[own]);
    }
    return {unsqueeze(stored, new_place), order};
  }

  /// Adds leading axes, as broadcasting does.
  Array with_rank(int wanted) const {
    Array longer = *this;
    while (longer.rank() < wanted) longer = longer.unsqueezed(0);
    return longer;
  }

  /// The leading axes that it leaves alone keep their order, if they are stored before the rest.
  Array reshaped(const Shape& wanted) const {
    const Shape from = shape();
    int kept = 0;
    while (kept < std::min(from.rank(), wanted.rank()) && from[kept] == wanted[kept]) ++kept;
    Places order = in_order(wanted.rank());
    const Places all = in_order(rank());
    if (!std::equal(places.begin() + kept, places.end(), all.begin() + kept)) return checked_reshape(plain(), wanted);
    std::copy_n(places.begin(), kept, order.begin());
    return {checked_reshape(stored, stored.shape().before(kept) + wanted.from(kept)), order};
  }
};

using Arrays = List<Array>;

/// The order in which operands meet most cheaply: that of the largest. Of equals, one that is not plain wins, as it is
/// likely to be on its way to a convolution.
inline Places common_places(const Arrays& operands) {
  int rank = 0;
  const Array* leader = operands.begin();
  const auto weight = [](const Array& x) { return std::pair{x.shape().size(), x.places != in_order(x.rank())}; };
  for (const Array& operand : operands) {
    rank = std::max(rank, operand.rank());
    if (weight(operand) > weight(*leader)) leader = &operand;
  }
  return leader->with_rank(rank).places;
}

/// Applies an entry-wise function to operands that broadcast.
inline Array entrywise(const Arrays& operands, Callback<Value(const List<Value>&)> function) {
  const Places places = common_places(operands);
  const int rank = static_cast<int>(places.size());
  List<Value> values;
  for (const Array& x : operands) values.push_back(x.rank() == 0 ? x.stored : x.with_rank(rank).stored_as(places));
  return {function(values), places};
}

inline Array entrywise(const Array& a, const Array& b, Value (*function)(Value, Value)) {
  return entrywise({a, b}, [&](const List<Value>& x) { return function(x[0], x[1]); });
}

// Formulas with plain numbers.

inline Value number_like(Value x, double number) { return scalar(x.dtype(), number); }
inline Value operator+(Value x, double number) { return x + number_like(x, number); }
inline Value operator-(Value x, double number) { return x - number_like(x, number); }
inline Value operator*(Value x, double number) { return number == 1 ? x : x * number_like(x, number); }
inline Value operator/(Value x, double number) { return x / number_like(x, number); }
inline Value operator-(double number, Value x) { return number_like(x, number) - x; }
inline Value operator/(double number, Value x) { return number_like(x, number) / x; }
inline Value at_least(Value x, double low) { return maximum(x, number_like(x, low), 1); }
inline Value at_most(Value x, double high) { return minimum(x, number_like(x, high), 1); }
inline Value converted(Value x, DType dtype) { return cast(x, dtype, "Cast"); }

/// With NumPy's broadcasting.
inline Value choose_where(Value condition, Value yes, Value no) {
  while (condition.rank() > 0 && condition.rank() < std::max(yes.rank(), no.rank()))
    condition = unsqueeze(condition, 0);
  return checked_where(condition, yes, no);
}

/// For the ops that only reals have. A double holds every int.
inline Value through_real(Value x, Callback<Value(Value)> function) {
  return is_real(x.dtype()) ? function(x) : converted(function(converted(x, DType::f64)), x.dtype());
}

inline Value constant_of(DType dtype, const Shape& shape, const List<double>& entries) {
  return as_constant(*make_tensor(DataType::f64, shape, entries), dtype);
}

/// 0, 1, ... along one axis of a value of this rank.
inline Value positions_along(int rank, int axis, Index count) {
  return reshape(Value(arange(checked_count("positions", static_cast<double>(count)))),
                 padded({}, rank).with(axis, count));
}

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr Index kToEnd = std::numeric_limits<Index>::max();

}  // namespace skipgrad::detail::onnx
