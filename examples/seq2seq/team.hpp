#pragma once

// The processes of one run: several under mpirun, and otherwise just this one.

#include "common/support.hpp"
#ifdef EXAMPLE_HAS_MPI
#include <unistd.h>

#include <skipgrad/mpi.hpp>
#endif

namespace example::seq2seq {

/// Whether a launcher started this process: Open MPI's, MPICH's, or Slurm's srun with PMI or PMIx.
inline bool under_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMI_SIZE") || std::getenv("PMIX_RANK");
}

#ifdef EXAMPLE_HAS_MPI

/// Replaces this process with mpirun, which starts the same command `ranks` times on this machine.
[[noreturn]] inline void restart_under_mpirun(int ranks, const std::vector<std::string>& command) {
  std::vector<std::string> words{"mpirun",
                                 "-n",
                                 std::to_string(ranks),
                                 "--oversubscribe",
                                 "--bind-to",
                                 "none",
                                 "--mca",
                                 "oob_tcp_if_include",
                                 "lo",
                                 "--mca",
                                 "pml",
                                 "ob1",
                                 "--mca",
                                 "btl",
                                 "self,vader"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  throw std::runtime_error(std::string("cannot start mpirun: ") + std::strerror(errno));
}

class Team {
 public:
  Team() {
    if (under_mpirun()) world_.emplace();
  }

  sg::Shard shard() const { return world_ ? world_->shard() : sg::Shard{}; }
  std::vector<double> sum(const std::vector<double>& numbers) const { return world_ ? world_->sum(numbers) : numbers; }
  std::string from_first(const std::string& text) const { return world_ ? world_->broadcast(text) : text; }

  void share(const sg::Parameters<float>& params, sg::Optimizer& optimizer) const {
    if (world_) world_->broadcast(params, optimizer);
  }
  /// Leaves every rank with the gradients of all the ranks' batches, and returns this rank's own loss.
  auto accumulate(const sg::Parameters<float>& params, const auto& step, const auto&... batch) {
    return world_ ? world_->accumulate(params, step, batch...) : step.accumulate(batch...);
  }

 private:
  std::optional<sg::mpi::World> world_;
};

#else

[[noreturn]] inline void restart_under_mpirun(int /*ranks*/, const std::vector<std::string>& /*command*/) {
  throw std::runtime_error(
      "this program was built without MPI. Install Open MPI (libopenmpi-dev) to use several ranks");
}

/// A cluster may start every program through its launcher, even one that has a single task.
inline bool launched_alone() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return std::string_view(size) == "1";
  }
  return false;
}

struct Team {
  Team() {
    if (under_mpirun() && !launched_alone()) restart_under_mpirun(0, {});
  }

  static sg::Shard shard() { return {}; }
  static std::vector<double> sum(const std::vector<double>& numbers) { return numbers; }
  static std::string from_first(const std::string& text) { return text; }
  static void share(const sg::Parameters<float>& /*params*/, sg::Optimizer& /*optimizer*/) {}
  static auto accumulate(const sg::Parameters<float>& /*params*/, const auto& step, const auto&... batch) {
    return step.accumulate(batch...);
  }
};

#endif

}  // namespace example::seq2seq
