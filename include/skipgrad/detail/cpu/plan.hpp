#pragma once

// What the passes make: instructions, and the memory that they work on.

#include "skipgrad/detail/ir/graph.hpp"
#include "skipgrad/detail/passes/options.hpp"
#include "skipgrad/runtime/arena.hpp"

namespace skipgrad::detail {

inline constexpr int kAbsent = -1;

/// Where a value lives.
struct Buffer {
  Value value;
  // A leaf has one of these three, and any other value a reservation.
  int argument = kAbsent;
  const Slot* slot = nullptr;
  const void* constant = nullptr;
  int reservation = kAbsent;
  int layout = kAbsent;
  Index row_bytes = 0;  // of the layout's rows
  Index step_bytes = 0;
  Index steps = 1;     // of all the loops that it belongs to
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
  int panels = kAbsent;    // the same, if it must be laid out as panels
  bool cold = false;       // it has probably left the cache, and is worth fetching ahead
};

/// A buffer that takes another's memory, in the calls in which the two turn out to store the same rows.
struct GuardedAlias {
  int borrower;
  int lender;
};

/// A register whose rows may go straight from its store to its next load: see cpu/double_buffer.hpp.
struct DoubleBuffer {
  int load;  // instructions
  int store;
  int next = kAbsent;   // the buffer of the stored value, if that can be computed right where it is to be loaded
  int spare = kAbsent;  // an instruction that the last step does not need, as only the next would read its result
};

/// A buffer that holds one chunk of its steps at a time.
struct ChunkBuffer {
  int buffer;
  Index steps;  // of a chunk
};

/// A kernel call; or, with no value, a loop over the instructions up to `body_end`.
struct Instruction {
  Value value;
  Kind::Kernel kernel = nullptr;  // null for a layout, which the replay builds itself
  const void* attributes = nullptr;
  CallTypes types{};
  List<Port> inputs;
  List<Port> outputs;
  Index steps = 1;  // that it covers for each step of the loop around it
  Index rows_per_step = 1;
  Index subrows = 1;     // kernel rows for each row of the layout
  int rows = kAbsent;    // the layout that it runs over
  int result = kAbsent;  // the layout that it builds; or that of a fold's result
  int scratch = kAbsent;
  Index scratch_stride = 0;
  Index flops = 0;        // per row
  Index bytes = 0;        // that it touches for each row...
  Index fixed_bytes = 0;  // ...and for each call
  double work_per_row = 0;
  bool folds = false;
  bool by_rows = false;  // threads may share its rows out
  bool fetches = false;
  const GemmTables* kernels = nullptr;  // of its precision
  bool reads_inner_loop = false;
  bool is_kept = false;    // its results last until a parameter changes...
  List<int> kept_sources;  // ...if these instructions' are there when it runs
  int body_end = 0;
  bool reverse = false;
  List<GuardedAlias> loans;                 // of a loop: decided as it starts
  List<DoubleBuffer> relays;               // of a loop: decided at each step
  List<ChunkBuffer> chunk_buffers;  // of a loop over chunks
  int loop = kAbsent;               // the position of the loop around it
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

/// All that a call needs. It is fixed once made, and the same for every mask.
struct Plan {
  explicit Plan(const Graph& trace) : graph(trace) {}

  Graph graph;  // owns the ops
  List<Instruction> instructions;
  List<Buffer> buffers;
  List<LayoutBuffer> layouts;
  List<Reservation> reservations;
  List<int> results;  // buffers: the function's results, then a part's weight or the arguments' gradients
  List<Commit> updates;
  List<const Slot*> kept_from;  // the parameters that kept instructions read
  List<Slot*> trained;          // the parameters that it may add gradients to
  Gradients gradients = Gradients::none;
  bool may_fail_late = false;  // its backward pass runs a user's code or a check, after some gradients were added to
  Index arena_bytes = 0;
  PlanOptions options{};

  // For explanations, by value.
  List<Mask> demand;
  List<Value> sources;
  List<std::string> notes;

  bool accumulates() const { return gradients == Gradients::by_count || gradients == Gradients::by_given_weight; }
};

}  // namespace skipgrad::detail
