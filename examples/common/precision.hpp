#pragma once

#include "common/program.hpp"

namespace example {

inline void add_precision_flag(CLI::App& app, sg::Precision& precision) {
  app.add_option_function<std::string>(
         "--precision",
         [&](const std::string& name) {
           precision = name == "bf16"           ? sg::Precision::bf16()
                       : name == "bf16-weights" ? sg::Precision::bf16_weights()
                       : name == "int8-weights" ? sg::Precision::int8_weights()
                                                : sg::Precision::full();
         },
         "Of matrix products. Narrow weights apply to evaluation alone")
      ->check(CLI::IsMember({"full", "bf16", "bf16-weights", "int8-weights"}));
}

}  // namespace example
