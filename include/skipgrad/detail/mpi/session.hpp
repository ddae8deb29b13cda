#pragma once

// MPI's errors, and its lifetime in a process.

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX  // the C++ bindings need a library of their own
#endif
#include <mpi.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "skipgrad/tensor/error.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

/// MPI returns a failure only if the program has chosen MPI_ERRORS_RETURN.
inline void check_mpi(const char* call, int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (MPI_Error_string(code, text.data(), &length) != MPI_SUCCESS) length = 0;
  fail(call, {"it failed with code ", code, ": ", std::string_view(text.data(), length)});
}

inline bool mpi_has_ended() {
  int ended = 0;
  return MPI_Finalized(&ended) != MPI_SUCCESS || ended != 0;
}

inline void require_mpi() {
  if (mpi_has_ended())
    fail("World", {"MPI has been finalised, and cannot start again. Call MPI_Finalize after the last use of a World."});
}

/// The record of an MPI that a World started. It is kept as the name of MPI_COMM_SELF, where every World finds it
/// without a global, even from another shared library.
struct MpiSession {
  int process = platform::process_id();
  int open_worlds = 0;
  int thrown = 0;  // whether an exception ended the last World

  /// Empty if the program started MPI itself.
  static std::optional<MpiSession> find() {
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    MpiSession found;
    if (MPI_Comm_get_name(MPI_COMM_SELF, name.data(), &length) != MPI_SUCCESS ||
        std::sscanf(name.data(), "skipgrad %d %d %d", &found.process, &found.open_worlds, &found.thrown) != 3)
      return std::nullopt;
    return found;
  }

  /// Returns MPI's code.
  int store() const {
    return MPI_Comm_set_name(MPI_COMM_SELF, join({"skipgrad ", process, " ", open_worlds, " ", thrown}).c_str());
  }

  /// Finalising waits for the other ranks. A rank that has failed skips it, so that its exit ends the job.
  static void finish(int exit_status) {
    if (exit_status != 0 || mpi_has_ended()) return;
    const std::optional<MpiSession> session = find();
    if (session && session->process == platform::process_id() && session->open_worlds == 0 && session->thrown == 0)
      MPI_Finalize();
  }

  /// MPI starts only once in a process, so it must last for any later World.
  static void finish_at_exit() {
#if defined(__GLIBC__)
    on_exit([](int status, void*) { finish(status); }, nullptr);
#else
    std::atexit([] { finish(0); });
#endif
  }
};

}  // namespace skipgrad::detail
