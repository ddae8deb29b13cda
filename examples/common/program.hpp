#pragma once

#include "common/support.hpp"
// The line above must come first.
#include <CLI/CLI.hpp>

namespace example {

/// The flags that every example takes.
struct CommonFlags {
  int epochs = 0;
  std::uint64_t seed = 1;
  int threads = 0;
  bool json = false;
  bool epochs_given = false;

  int epochs_or(int usual) const { return epochs_given ? epochs : usual; }
};

/// Parses the command line and calls `run`. Any error becomes one line and a non-zero exit status.
inline int run_program(CLI::App& app, CommonFlags& flags, int argc, char** argv, const std::function<void()>& run) {
  const auto* epochs = app.add_option("--epochs", flags.epochs, "Passes over the training data; 0 only evaluates")
                           ->check(CLI::Range(0, 1000000));
  app.add_option("--seed", flags.seed, "Seed of the initial weights and of all random choices")->capture_default_str();
  app.add_option("--threads", flags.threads, "Threads to use; by default all that this process may")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--json", flags.json, "Print the results as one JSON object");
  try {
    app.parse(argc, argv);
    flags.epochs_given = epochs->count() > 0;
    progress("Vector instructions: " + sg::vector_instructions());
    run();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    progress(std::string("error: ") + error.what());
    return 1;
  }
}

}  // namespace example
