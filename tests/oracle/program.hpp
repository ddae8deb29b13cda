// A random program as plain data, and what comes of running one. The library and the oracle share nothing else.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace oracle {

using Sizes = std::vector<int>;
using Name = int;
using Names = std::vector<Name>;

inline int count_of(const Sizes& shape) { return std::accumulate(shape.begin(), shape.end(), 1, std::multiplies()); }

/// SplitMix64, so that a seed means the same program with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  int below(int bound) { return bound > 0 ? static_cast<int>(bits() % bound) : 0; }
  bool one_in(int cases) { return below(cases) == 0; }
  double signed_unit() { return static_cast<double>(bits() >> 11) * 0x1p-52 - 1; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(static_cast<int>(choices.size()))];
  }

 private:
  std::uint64_t state_;
};

enum class Type { real, flags, ids };

/// Its contents follow from its seed and shape, so that a shape can shrink.
struct Input {
  Type type = Type::real;
  Sizes shape{};
  bool learned = false;               // a parameter, whose gradient is compared
  int bound = 0;                      // ids are below it; of flags, this percentage is true
  std::optional<Name> poisoned_by{};  // flags, where whose entries are false it holds NaN
  bool spiked = false;                // a few entries are infinite or NaN
  Name name = 0;
  std::uint64_t seed = 0;
};

struct Statement;

/// A loop's body or a branch. It may also use the names around it.
struct Block {
  Names parameters;
  std::vector<Statement> statements;
  Names results;
};

struct Statement {
  std::string op;
  Names operands{};
  std::vector<int> settings{};
  std::vector<Block> blocks{};
  Names results{};
};

struct Output {
  Name name;
  bool in_loss;
  bool shown;  // one that is not shown lets the library skip whatever the loss does not need
};

struct Program {
  std::vector<Input> inputs;
  std::vector<Statement> statements;
  std::vector<Output> outputs;
  int names = 0;
  bool passes = true;
  bool backward = true;
  bool has_gradients = false;

  /// The function takes two reals, and any other data is a constant.
  bool is_argument(const Input& input) const {
    int earlier = 0;
    for (const Input& other : inputs)
      earlier += other.type == Type::real && !other.learned && other.name < input.name ? 1 : 0;
    return input.type == Type::real && !input.learned && earlier < 2;
  }

  const Input* input(Name name) const {
    for (const Input& candidate : inputs) {
      if (candidate.name == name) return &candidate;
    }
    return nullptr;
  }
};

template <class Statements, class Visit>
void for_each_statement(Statements& statements, const Visit& visit) {
  for (auto& statement : statements) {
    visit(statement);
    for (auto& block : statement.blocks) for_each_statement(block.statements, visit);
  }
}

/// The flag that governs an entry of `shape`, under a mask that aligns with its left.
inline int flag_index(int entry, const Sizes& shape, const Sizes& mask) {
  int index = 0;
  int stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; entry /= shape[axis]) {
    if (axis >= mask.size()) continue;
    index += entry % shape[axis] % mask[axis] * stride;
    stride *= mask[axis];
  }
  return index;
}

inline std::vector<double> contents(const Program& program, const Input& input) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  Dice dice(input.seed);
  std::vector<double> values(count_of(input.shape));
  for (double& value : values) {
    if (input.type == Type::flags) value = dice.below(100) < input.bound;
    if (input.type == Type::ids) value = dice.below(input.bound);
    if (input.type == Type::real) value = dice.signed_unit();
    if (input.spiked && dice.one_in(5)) value = dice.one_of<double>({kInfinity, -kInfinity, kNan});
  }
  if (!input.poisoned_by) return values;
  const Input& mask = *program.input(*input.poisoned_by);
  const std::vector<double> flags = contents(program, mask);
  for (int i = 0; i < std::ssize(values) && !flags.empty(); ++i) {
    if (flags[flag_index(i, input.shape, mask.shape)] == 0) values[i] = input.type == Type::ids ? -7 : kNan;
  }
  return values;
}

/// The loss weighs each entry differently, so that a gradient in the wrong place shows.
inline double loss_weight(int entry) { return std::cos(1 + 2.3 * entry); }

inline constexpr double kNormEpsilon = 0.1;  // large, or nearly equal features would magnify rounding

struct Shown {
  Sizes shape;
  std::vector<double> values;
  std::vector<double> mask;
};

enum class Presence { absent, either, present };

struct Gradient {
  Presence presence = Presence::absent;
  std::vector<double> values{};
};

struct Outcome {
  double loss = 0;
  std::vector<Shown> shown;         // for each output that is shown
  std::vector<Gradient> gradients;  // for each input
};

/// Runs a program through the library's public API.
Outcome run_library(const Program& program);

}  // namespace oracle
