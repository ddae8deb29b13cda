#pragma once

// What a compilation ends in: instructions, and the memory that they work on.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/cpu/packed_weights.hpp"
#include "skipgrad/detail/passes/options.hpp"
#include "skipgrad/runtime/arena.hpp"

namespace skipgrad::detail {

inline constexpr int kAbsent = -1;

/// Where a value lives.
struct Buffer {
  Value value;
  // A leaf has one of these three, packed weights have the last, and any other value has a reservation.
  int argument = kAbsent;
  const Slot* slot = nullptr;
  const void* address = nullptr;
  int reservation = kAbsent;
  int layout = kAbsent;
  Index row_bytes = 0;  // of the layout's rows
  Index step_bytes = 0;
  Index steps = 1;  // of all the loops that it belongs to
  bool is_only_packed =
      false;           // a parameter that only shared packed weights are made from, so it need not be in memory
  bool local = false;  // holds only the steps that its instruction ran last
};

struct LayoutBuffer {
  int reservation = kAbsent;
  Index steps = 0;
  Index rows = 0;
  Value value;
};

/// An input or an output of an instruction.
struct Port {
  int buffer = kAbsent;
  Read read = Read::rows;
  Index repeat = 1;        // the instruction's steps for each of the buffer's
  int gathered = kAbsent;  // the reservation to gather it into, if its layout may differ from the kernel's
  int panels = kAbsent;    // the reservation to pack it into, if no pass has done that
  bool cold = false;       // it has probably left the cache, and is worth fetching ahead
};

/// An in-place output that depends on the data: it takes its input's memory in the calls in which the two turn out to
/// store the same rows, and its own in the others.
struct GuardedAlias {
  int output;  // buffers
  int input;
};

/// A carry whose rows may go straight from its store to its next load: see cpu/double_buffer.hpp.
struct DoubleBuffer {
  int load;  // instructions
  int store;
  int next = kAbsent;      // the buffer of the stored value, if that can be computed right where it is to be loaded
  int producer = kAbsent;  // the product that makes that value, if only the next step reads it, so the last can skip it
};

/// A load that holds only its current step has room for two, which take turns.
inline Index half_of_double_buffer(Index step_bytes) { return round_up(step_bytes, kAlignment); }

/// A buffer that holds one chunk of its steps at a time.
struct ChunkBuffer {
  int buffer;
  Index steps;  // of a chunk
};

/// What a loop has that other instructions lack.
struct LoopBody {
  int end = 0;  // its instructions are those that follow it, up to here
  bool reverse = false;
  int exit_layout = kAbsent;           // it stops after a step at which this has no row
  List<GuardedAlias> guarded_aliases;  // decided as it starts
  List<DoubleBuffer> double_buffers;   // decided at each step
  List<int> step_buffers;              // those that hold one of its steps
  List<ChunkBuffer> chunk_buffers;     // if its steps are chunks
};

/// A plan is a tree of these, stored with each loop before its body.
struct Instruction {
  enum class Does : std::uint8_t { call_kernel, build_layout, loop };

  Does does = Does::call_kernel;
  int parent = kAbsent;  // the position of the loop around it
  Index steps = 1;       // that it covers for each step of that
  LoopBody body;

  // The rest is not for loops.
  Value value;
  Kernel kernel;
  const void* gemm_kernels = nullptr;  // for Call::gemm
  CallTypes types{};
  List<Port> inputs;
  List<Port> outputs;

  Index rows_per_step = 1;
  Index subrows = 1;      // kernel rows for each row of the layout
  int rows = kAbsent;     // the layout that it runs over
  int result = kAbsent;   // the layout that it builds; or that of a fold's result
  int scratch = kAbsent;  // reservations
  int shared_scratch = kAbsent;
  Index scratch_stride = 0;

  Index flops = 0;        // per row
  Index bytes = 0;        // that it touches for each row...
  Index fixed_bytes = 0;  // ...and for each call
  double work_per_row = 0;
  bool folds = false;
  bool by_rows = false;  // threads may share its rows out
  bool fetches = false;
  bool reads_inner_loop = false;
  bool is_cached = false;           // its results last until a parameter changes...
  List<int> cached_sources;         // ...if these instructions' are there when it runs
  PackedWeights* shared = nullptr;  // where those results are, if other plans read them too

  bool is_loop() const { return does == Does::loop; }
};

/// Work that follows the rows of one layout.
struct Load {
  int layout;
  Index steps;
  double work_per_position;  // with no layout, a position is a step
  double work_of_weights;    // if there is any position
};

/// An operand that is read whole, and must be copied first unless all its rows are stored.
struct WholeOperand {
  int layout;
  int reader;  // an instruction
};

/// Adjacent instructions that need nothing from the other jobs of their stage.
struct Job {
  int begin;
  int end;
  List<Load> loads{};
  bool has_loop = false;
  bool has_product = false;

  // The rest is for a job that can run in blocks, each of some of its groups of rows.
  Index groups = 1;
  List<int> buffers{};  // that it uses
  List<WholeOperand> whole_operands{};
  double kernel_calls = 0;      // if it runs as one block...
  double weight_bytes = 0;      // ...and what those read whole, which each block reads again
  Index step_weight_bytes = 0;  // of one step of its loops
  Index area = 0;               // the offset of the memory that it has to itself
  Index area_of_group = 0;      // in bytes
  Index area_between_blocks = 0;
};

/// Threads meet at the end of each.
struct Stage {
  List<Job> jobs;
  double work = 0;  // if every row is live

  int begin() const { return jobs.front().begin; }
  int end() const { return jobs.back().end; }
};

/// After the instruction before `end`, a call adds no more to this parameter's gradient.
struct FinalGradient {
  Slot* slot;
  int end;
};

/// How a state takes its update: `rows` rows of `values`, where `flags` are true, go to the rows that `ids` name.
struct Commit {
  Slot* slot;
  Index rows;
  Index row_bytes;
  int values = kAbsent;  // buffers
  int flags = kAbsent;
  int ids = kAbsent;
};

/// Where a call leaves a value that the user has named.
struct WatchedBuffers {
  std::string name;
  Type type;
  int value;  // buffers
  int gradient;
};

/// All that a call needs. It is fixed once made, and the same for every mask.
struct Plan {
  explicit Plan(const Graph& trace) : graph(trace) {}

  Graph graph;  // owns the ops, and the shapes that the instructions name
  List<Instruction> instructions;
  List<Stage> stages;  // empty if it is too small for threads. The instructions can run in their order too.
  List<Buffer> buffers;
  List<LayoutBuffer> layouts;
  List<Reservation> reservations;
  List<int> results;  // buffers: the function's results, then a part's weight or the arguments' gradients
  List<Commit> updates;
  List<WatchedBuffers> watched;
  List<const Slot*> cached_from;  // the parameters that cached instructions read
  List<std::shared_ptr<PackedWeights>> packed_weights;
  List<Slot*> trained;                  // the parameters that it may add gradients to
  List<FinalGradient> final_gradients;  // of the same, soonest first
  Gradients gradients = Gradients::none;
  bool may_fail_late = false;  // its backward pass runs a user's code or a check, after some gradients were added to
  Index arena_bytes = 0;
  Index packed_bytes = 0;
  PlanOptions options{};

  // For explanations.
  List<Value> sources;                                // by value
  Closure<std::shared_ptr<const Plan>()> with_nodes;  // makes the plan again, once it has dropped its graph's nodes
  List<std::string> warnings;
  List<std::string> notes;

  bool accumulates() const { return detail::accumulates(gradients); }

  /// Roughly what it takes itself, without the arena and the packed weights.
  Index own_bytes() const {
    constexpr Index kPortsOfInstruction = 4;
    constexpr Index kInstruction = sizeof(Instruction) + kPortsOfInstruction * (sizeof(Port) + sizeof(RowType));
    return graph.own_bytes() + std::ssize(instructions) * kInstruction + std::ssize(buffers) * Index{sizeof(Buffer)};
  }
};

}  // namespace skipgrad::detail
