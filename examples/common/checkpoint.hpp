#pragma once

// What the examples that can resume have in common.

#include "common/support.hpp"
// The line above must come first.
#include <charconv>
#include <csignal>
#include <skipgrad/io.hpp>

namespace example {

inline const std::string& stored_text(const sg::Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end())
    throw std::runtime_error("the checkpoint has no \"" + key + "\": it was not written by this example");
  return found->second;
}

template <class Number>
Number stored(const sg::Metadata& metadata, const std::string& key) {
  const auto number = nlohmann::json::parse(stored_text(metadata, key), nullptr, false);
  if (!(std::integral<Number> ? number.is_number_unsigned() : number.is_number()) ||
      !(number.template get<Number>() >= 0))
    throw std::runtime_error("the checkpoint's \"" + key + "\" is damaged");
  return number.template get<Number>();
}

/// A fresh run would overwrite what an earlier one learned, so that is moved aside.
inline void keep_previous(const fs::path& checkpoint) {
  if (!fs::exists(checkpoint)) return;
  fs::rename(checkpoint, checkpoint.string() + ".previous");
  progress("Starting afresh, without --resume. The last run's checkpoint is now " + checkpoint.string() + ".previous");
}

/// Where a run is in its data. All shuffling is a function of the seed and the epoch.
struct Position {
  std::uint64_t seed = 0;
  Index epoch = 0;
  Index batch = 0;

  static Position from(const sg::Metadata& metadata) {
    return {stored<std::uint64_t>(metadata, "seed"), stored<Index>(metadata, "epoch"),
            stored<Index>(metadata, "batch")};
  }
  sg::Metadata metadata() const {
    return {{"seed", std::to_string(seed)}, {"epoch", std::to_string(epoch)}, {"batch", std::to_string(batch)}};
  }
};

/// While one exists, Ctrl-C only asks the run to stop, so that it can save first. A second one ends it at once.
class Interruption {
 public:
  Interruption() {
    for (const int number : {SIGINT, SIGTERM}) {
      std::signal(number, [](int caught) {
        requested_ = 1;
        std::signal(caught, SIG_DFL);
      });
    }
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  }

  static bool requested() { return requested_ != 0; }

 private:
  static inline volatile std::sig_atomic_t requested_ = 0;
};

}  // namespace example
