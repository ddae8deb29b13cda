#pragma once

#include "common/program.hpp"

namespace example {

inline void add_precision_flag(CLI::App& app, sg::Precision& precision) {
  // Each is made only if it is asked for, as bf16 claims the matrix unit.
  static const std::map<std::string, sg::Precision (*)()> kMakers{{"full", sg::Precision::full},
                                                                  {"bf16", sg::Precision::bf16},
                                                                  {"bf16-weights", sg::Precision::bf16_weights},
                                                                  {"int8-weights", sg::Precision::int8_weights},
                                                                  {"int8", sg::Precision::int8}};
  app.add_option_function<std::string>(
         "--precision", [&](const std::string& name) { precision = kMakers.at(name)(); },
         "Of matrix products. Narrow weights and int8 apply to evaluation alone")
      ->check(CLI::IsMember(kMakers));
}

}  // namespace example
