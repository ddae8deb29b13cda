#pragma once

// Runs the programs in the docs. tests/docs.cmake writes the tests that call this.

#include "support/support.hpp"
// The line above must come first.
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <optional>

#include "support/expected_output.hpp"

/// Sends standard output to a file while it exists, whether from std::cout or from printf.
class RedirectedOutput {
 public:
  explicit RedirectedOutput(const std::filesystem::path& path) {
    std::FILE* file = std::fopen(path.string().c_str(), "wb");
    if (!file) throw std::runtime_error("cannot write " + path.string());
    flush();
    original_ = dup(fileno(stdout));
    dup2(fileno(file), fileno(stdout));
    std::fclose(file);
    format_.copyfmt(std::cout);
  }
  RedirectedOutput(const RedirectedOutput&) = delete;
  RedirectedOutput& operator=(const RedirectedOutput&) = delete;
  ~RedirectedOutput() {
    flush();
    dup2(original_, fileno(stdout));
    close(original_);
    std::cout.copyfmt(format_);
  }

 private:
  static void flush() {
    std::cout.flush();
    std::fflush(stdout);
  }

  int original_ = -1;
  std::ostringstream format_;
};

/// What a page says about one of its programs. Either part may be absent.
struct DocsClaim {
  const char* output = nullptr;
  const char* error = nullptr;
};

/// Runs a program in a scratch folder. It may throw only if the page shows an error, and then it must.
inline void check_docs_program(void (*program)(), const DocsClaim& claim) {
  const WorkingFolder here;
  const std::filesystem::path log = std::filesystem::absolute("standard-output");
  std::optional<std::string> error;
  try {
    const RedirectedOutput redirected(log);
    program();
  } catch (const sg::Error& thrown) {
    if (!claim.error) throw;
    error = thrown.what();
  }
  const auto compare = [](const std::string& shown, const std::string& got) {
    if (!expected_output::matches(shown, got))
      FAIL_CHECK("The page shows:\n" << shown << "The program gives:\n" << got);
  };
  if (claim.output) compare(claim.output, read_file(log));
  if (claim.error) {
    REQUIRE(error.has_value());
    compare(claim.error, *error);
  }
  SUCCEED();
}

/// Calls a page's `main`, which must return 0 or nothing.
template <class Result>
void run_docs_main(Result (*program)()) {
  if constexpr (std::is_void_v<Result>) {
    program();
  } else if (program() != 0) {
    throw std::runtime_error("main did not return 0");
  }
}

inline void check_docs_quote(const std::string& path, const std::string& quote) {
  INFO("The page quotes " << path << ", which does not hold these lines:\n" << quote);
  const bool is_in_file = read_file(path).find(quote) != std::string::npos;
  CHECK(is_in_file);
}
