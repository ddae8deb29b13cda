#pragma once

// NumPy's format for one array: a magic string, a version, a Python dict as the header, and the data.

#include <charconv>
#include <optional>

#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/io/encoding.hpp"
#include "skipgrad/io/foreign.hpp"
#include "skipgrad/io/input.hpp"

namespace skipgrad {
namespace detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

class NpyHeader {
 public:
  std::optional<std::string_view> type;
  std::optional<bool> column_major;
  std::optional<Shape> shape;

  NpyHeader(const std::string& where, std::string_view text) : where_(where), rest_(text) {
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr" && !type) {
        type = quoted();
      } else if (key == "fortran_order" && !column_major) {
        column_major = take("True");
        if (!*column_major) expect("False");
      } else if (key == "shape" && !shape) {
        shape = sizes();
      } else {
        fail(where, {"its header has an unexpected or repeated key \"", key, "\"."});
      }
      take(",");
    }
    if (!type || !column_major || !shape) fail(where, {"its header lacks descr, fortran_order or shape."});
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\n")));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(where_, {"its header is malformed, or describes a structured array: expected ", token, "."});
  }

  std::string_view quoted() {
    std::string_view quote = "\"";
    if (!take(quote)) {
      quote = "'";
      expect(quote);
    }
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  Shape sizes() {
    std::vector<std::uint64_t> found;
    for (expect("("); !take(")") && found.size() <= Shape::kMaxRank; take("L"), take(",")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), found.emplace_back());
      if (error != std::errc()) fail(where_, {"its shape has a size that is negative, oversized or no number."});
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    }
    return checked_shape(where_, found);
  }

  const std::string& where_;
  std::string_view rest_;
};

template <class T>
Tensor<T> to_row_major(const Tensor<T>& column_major) {
  const Shape& shape = column_major.shape();
  Shape strides;
  for (int axis = 0; axis < shape.rank(); ++axis) strides.push_back(shape.before(axis).size());
  auto out = Tensor<T>::empty(shape);
  const StridedWalk<1> walk(shape, {strides});
  walk.for_each_run([&](Index flat, const auto& at) {
    copy_strided(reinterpret_cast<std::byte*>(out.data() + flat),
                 reinterpret_cast<const std::byte*>(column_major.data() + at[0]), walk.run_length(),
                 walk.run_strides()[0], Index{sizeof(T)});
  });
  return out;
}

/// The array in a file, as its header describes it.
struct NpyArray {
  const Encoding* encoding;
  Shape shape;
  Extent bytes;
  bool is_big_endian;
  bool is_column_major;
};

inline NpyArray find_npy_array(const Input& input) {
  const std::string& where = input.name();
  const std::string first = input.start();
  if (!first.starts_with(kNpyMagic)) {
    refuse_known_format(where, first);
    fail(where, {"it is not a .npy file."});
  }
  if (first.size() < 12) fail(where, {"it is truncated within its header."});
  const int version = static_cast<unsigned char>(first[6]);
  if (version < 1 || version > 3)
    fail(where, {"its format version is ", version, ", but versions 1 to 3 can be read."});
  const Index start = version == 1 ? 10 : 12;
  const Index length =
      version == 1 ? read_unaligned<std::uint16_t>(&first[8]) : read_unaligned<std::uint32_t>(&first[8]);
  if (length > input.size() - start) fail(where, {"it is truncated within its header."});
  const std::string text = input.text({start, length});
  const NpyHeader header(where, text);

  const std::string_view type = *header.type;
  const Encoding* encoding =
      type.find_first_of("<>|=") == 0 ? find_encoding(&Encoding::numpy, type.substr(1)) : nullptr;
  if (!encoding) fail(where, {"its type \"", type, "\" is not a float, an integer or bool."});
  const Extent bytes{start + length, input.size() - start - length};
  const Index wanted = header.shape->size() * encoding->bytes;
  if (bytes.size != wanted) {
    fail(where, {bytes.size < wanted ? "it is truncated: " : "it has trailing bytes: ", *header.shape, " takes ",
                 wanted, " bytes, not ", bytes.size, "."});
  }
  return {encoding, *header.shape, bytes, type[0] == '>', *header.column_major};
}

template <class T>
Tensor<T> read_npy(const Input& input) {
  const NpyArray array = find_npy_array(input);
  const Encoding& encoding = *array.encoding;
  require_loadable(input.name(), encoding, dtype_of<T>);
  auto tensor = Tensor<T>::empty(array.shape);
  std::string swapped;
  input.for_each_block(array.bytes, [&](Index offset, std::string_view block) {
    if (array.is_big_endian) {
      swapped = block;
      for (auto at = swapped.begin(); at != swapped.end(); at += encoding.bytes) std::reverse(at, at + encoding.bytes);
      block = swapped;
    }
    decode_block(input.name(), encoding, offset, block, dtype_of<T>, tensor.data());
  });
  if (array.is_column_major) return to_row_major(tensor);
  return tensor;
}

/// All that comes before the data.
inline std::string npy_header(const Encoded& tensor) {
  std::string header = join({"{'descr': '", tensor.encoding->bytes == 1 ? "|" : "<", tensor.encoding->numpy,
                             "', 'fortran_order': False, 'shape': ("});
  for (const Index size : tensor.shape) header += join({size, ", "});
  header += "), }";
  header.resize(static_cast<std::size_t>(round_up(std::ssize(header) + 11, 64) - 11), ' ');
  header += '\n';
  const std::array<std::uint16_t, 2> version_and_length{1, static_cast<std::uint16_t>(header.size())};
  return join({kNpyMagic, as_text(version_and_length.data(), 4), header});
}

}  // namespace detail

/// Writes a NumPy array in C order.
template <class T>
void save_npy(const std::filesystem::path& path, const Tensor<T>& tensor) {
  const detail::Encoded encoded = detail::encode(detail::dtype_of<T>, tensor.shape(), tensor.data());
  detail::Replacement file(path);
  file.write(detail::npy_header(encoded));
  file.write(encoded.bytes);
  file.commit();
}

/// Reads a NumPy array, and converts its entries to `T`.
template <class T>
Tensor<T> load_npy(const std::filesystem::path& path) {
  return detail::read_npy<T>(detail::FileInput(path));
}

}  // namespace skipgrad
