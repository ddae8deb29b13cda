#pragma once

#include <skipgrad/skipgrad.hpp>
// The library comes first, as it does for a user who wants no false warnings.
#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "support/allocations.hpp"
#include "support/catch.hpp"

namespace sg = skipgrad;
using sg::Index;
using sg::Shape;
using Doubles = sg::Tensor<double>;
using Floats = sg::Tensor<float>;
using Ints = sg::Tensor<int>;
using Bools = sg::Tensor<bool>;
using Real = sg::Var<double>;
using Float = sg::Var<float>;
using Ids = sg::Var<int>;
using Flags = sg::Var<bool>;

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T = double>
sg::Tensor<T> random_tensor(const Shape& shape, std::uint64_t seed, double low = -1, double high = 1) {
  sg::Random random(seed);
  auto tensor = sg::Tensor<T>::empty(shape);
  for (T& entry : tensor) entry = static_cast<T>(random.uniform(low, high));
  return tensor;
}

inline Bools random_mask(const Shape& shape, std::uint64_t seed, double share = 0.6) {
  sg::Random random(seed, 1);
  auto mask = Bools::empty(shape);
  for (bool& entry : mask) entry = random.uniform() < share;
  return mask;
}

/// One row for each string, live at its '1's.
inline Bools mask_from(const std::vector<std::string>& rows) {
  auto mask = Bools::empty({std::ssize(rows), std::ssize(rows[0])});
  bool* entry = mask.data();
  for (const std::string& row : rows) {
    for (const char letter : row) *entry++ = letter == '1';
  }
  return mask;
}

/// Puts NaN wherever a mask on the leading axes is false.
template <class T>
sg::Tensor<T> poisoned(sg::Tensor<T> tensor, const Bools& live) {
  for (Index i = 0; i < tensor.size(); ++i) {
    if (!live.data()[i / (tensor.size() / live.size())]) tensor.data()[i] = static_cast<T>(kNan);
  }
  return tensor;
}

/// Empty if the two agree, and otherwise their first difference. NaN agrees with NaN.
template <class A, class B>
std::string difference(const A& got, const B& want, double tolerance) {
  if (std::ssize(got) != std::ssize(want))
    return sg::detail::join({"sizes ", std::ssize(got), " and ", std::ssize(want)});
  for (Index i = 0; i < std::ssize(got); ++i) {
    const double a = got.begin()[i];
    const double b = want.begin()[i];
    const bool agree = a == b || (std::isnan(a) && std::isnan(b)) ||
                       (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b)));
    if (!agree) return sg::detail::join({"entry ", i, " is ", a, " but should be ", b});
  }
  return "";
}

template <class A, class B = std::vector<double>>
void check_close(const A& got, const B& want, double tolerance = 1e-9, int line = __builtin_LINE()) {
  INFO("at line " << line);
  CHECK(difference(got, want, tolerance) == std::string());
}

inline std::vector<std::uint64_t> bits_of(const std::vector<double>& numbers) {
  std::vector<std::uint64_t> bits;
  bits.reserve(numbers.size());
  for (const double number : numbers) bits.push_back(std::bit_cast<std::uint64_t>(number));
  return bits;
}

/// All the gradients end to end, with one infinity for each that is absent. Clears them.
template <class T>
std::vector<double> take_gradients(const sg::Parameters<T>& params) {
  std::vector<double> all;
  for (const auto& parameter : params.list()) {
    const auto gradient = parameter.grad().value_or(sg::Tensor<T>::scalar(static_cast<T>(kInfinity)));
    all.insert(all.end(), gradient.begin(), gradient.end());
  }
  params.clear_grads();
  return all;
}

template <class T>
std::vector<double> all_values(const sg::Parameters<T>& params) {
  std::vector<double> all;
  for (const auto& parameter : params.list()) {
    const auto value = parameter.value();
    all.insert(all.end(), value.begin(), value.end());
  }
  return all;
}

/// Holds the gradients that `params` now have against central differences of `loss`, and clears them.
inline void check_against_differences(const sg::Parameters<double>& params, const std::function<double()>& loss) {
  constexpr double kStep = 1e-6;
  for (const auto& parameter : params.list()) {
    INFO(parameter.name());
    const Doubles value = parameter.value();
    Doubles slopes = value;
    for (Index i = 0; i < value.size(); ++i) {
      const auto at = [&](double shift) {
        Doubles moved = value;
        moved.data()[i] += shift;
        parameter.assign(moved);
        return loss();
      };
      slopes.data()[i] = (at(kStep) - at(-kStep)) / (2 * kStep);
    }
    parameter.assign(value);
    check_close(parameter.grad().value_or(Doubles::zeros(value.shape())), slopes, 2e-6);
  }
  params.clear_grads();
}

/// Checks a loss's gradients against finite differences, and its plan against the plans with passes turned off.
template <class F, class... Arguments>
void check_gradients(const sg::Parameters<double>& params, const F& f, const Arguments&... arguments) {
  const auto step = sg::compile(f);
  const Doubles loss = step.backward(arguments...);
  REQUIRE(std::isfinite(loss.item()));
  const std::vector<double> gradients = take_gradients(params);
  for (const sg::Passes passes : {sg::Passes::none(), sg::Passes{.demand = false}, sg::Passes{.hoist = false}}) {
    check_close(sg::compile(f, {.passes = passes}).backward(arguments...), loss);
    check_close(take_gradients(params), gradients);
  }
  step.backward(arguments...);
  check_against_differences(params, [&] { return step(arguments...).item(); });
}

/// A folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() {
    do {
      path_ = std::filesystem::temp_directory_path() / ("skipgrad-" + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(path_));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// A scratch folder that is the current one while it exists.
class WorkingFolder {
 public:
  WorkingFolder() { std::filesystem::current_path(folder_.path()); }
  WorkingFolder(const WorkingFolder&) = delete;
  WorkingFolder& operator=(const WorkingFolder&) = delete;
  ~WorkingFolder() { std::filesystem::current_path(before_); }

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
  ScratchFolder folder_;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}
