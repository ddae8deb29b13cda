// The ways to start and end MPI. Each needs a job of its own: see mpi_lifetime.

#include <skipgrad/mpi.hpp>

namespace {

using skipgrad::mpi::World;

bool network_is_down = false;
std::optional<World> lasting_world;

bool adds_up(const World& world) { return world.sum({1})[0] == world.size(); }

template <class F>
bool fails_with(const char* text, const F& action) {
  try {
    action();
  } catch (const skipgrad::Error& error) {
    return std::string_view(error.what()).find(text) != std::string_view::npos;
  }
  return false;
}

bool outlives_mpi() {
  const World world;
  const bool worked = adds_up(world);
  MPI_Finalize();
  return worked && fails_with("finalised", [&] { world.sum({1}); }) &&
         fails_with("finalised", [&] { world.broadcast("text"); }) && fails_with("finalised", [] { World(); });
}

bool reports_errors() {
  const World world;
  network_is_down = true;
  return fails_with("MPI_Allreduce", [&] { world.sum({1}); }) &&
         fails_with("MPI_Bcast", [&] { world.broadcast("text"); }) && fails_with("MPI_Comm_dup", [] { World(); }) &&
         fails_with("MPI_COMM_NULL", [] { World{MPI_COMM_NULL}; });
}

/// Rank 1 leaves, while rank 0 waits for it.
void desert(const std::string& how) {
  const int rank = World().rank();
  if (rank == 1 && how == "fails_between") std::exit(1);
  const World world;
  adds_up(World());
  if (rank == 1 && how == "exits") std::exit(0);
  if (rank == 1) throw skipgrad::Error("deserted");
  adds_up(world);
}

bool play(const std::string& story) {
  if (story == "program_owns") return MPI_Init(nullptr, nullptr) == MPI_SUCCESS && adds_up(World()) && outlives_mpi();
  if (story == "program_ends") return outlives_mpi();
  if (story == "in_turn") {
    const bool first = adds_up(World());
    return first && adds_up(World());
  }
  if (story == "static") return adds_up(lasting_world.emplace());
  if (story == "errors") return reports_errors();
  if (story == "recovers") {
    return fails_with("counts",
                      [] {
                        const World world;
                        world.sum(std::vector<double>(world.rank()));
                      }) &&
           adds_up(World());
  }
  return fails_with("deserted", [&] { desert(story); });  // a status of 0, so that only the exception can end the job
}

}  // namespace

// MPI's profiling interface lets these fail as they would under MPI_ERRORS_RETURN.
int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm communicator) {
  return network_is_down ? MPI_ERR_OTHER : PMPI_Allreduce(from, to, count, type, op, communicator);
}
int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm communicator) {
  return network_is_down ? MPI_ERR_OTHER : PMPI_Bcast(data, count, type, root, communicator);
}
int MPI_Comm_dup(MPI_Comm communicator, MPI_Comm* copy) {
  return network_is_down ? MPI_ERR_OTHER : PMPI_Comm_dup(communicator, copy);
}

int main(int argc, char** argv) { return argc == 2 && play(argv[1]) ? 0 : 2; }
