#pragma once

// Takes a call's matrices through the routines of linear algebra: one large matrix at a time, or as many tiny ones as a
// vector has lanes. It copies each live submatrix to the scratch, and the results back to their places.

#include "skipgrad/detail/cpu/kernels/linalg/blocked.hpp"
#include "skipgrad/detail/cpu/kernels/linalg/in_lanes.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/linalg/solve.hpp"

namespace skipgrad::detail {

/// The sets of lines that an op has: the rows and the columns of its matrix, and the columns of a right side.
enum Lines : std::uint8_t { kRows, kColumns, kRightColumns, kSetsOfLines };

/// The base of the kernels of the kinds that are built on OnMatrices.
struct MatrixKernel {
  static constexpr Index kMostLanes = kAlignment / sizeof(float);

  std::array<Index, kSetsOfLines> sizes{};  // padded
  std::array<int, kSetsOfLines> flags{};    // the inputs that have them, or -1
  bool is_ragged = false;
  bool is_in_loop;
  bool is_tiny;
  bool is_square = true;
  Index matrices;  // that it makes for a group

  [[gnu::cold]] MatrixKernel(Value result, Index matrices_made)
      : is_in_loop(result.frame() != kTopFrame), matrices(matrices_made) {
    const Shape& shape = result.input(OnMatrices::kMatrix).shape();
    const bool has_right = result.is<Solve>();
    sizes = {shape[-2], shape[-1], has_right ? result.shape()[-1] : 0};
    flags = {OnMatrices::kRowFlags, OnMatrices::kColumnFlags, has_right ? Solve::kRightFlags : -1};
    for (int& input : flags) {
      if (input >= 0 && result.node().read(input) == Read::none) input = -1;
      is_ragged = is_ragged || input >= 0;
    }
    is_tiny = longest() <= kTinySide;
  }

  Index longest() const { return std::max({sizes[kRows], sizes[kColumns], sizes[kRightColumns]}); }
  Index side() const { return std::min(sizes[kRows], sizes[kColumns]); }

  /// The entries of one matrix in the scratch, with room for a row of pivots, for panels and for moving to lanes.
  Index room() const {
    const Index height = is_square ? side() : sizes[kRows];
    const Index width = is_square ? longest() : sizes[kColumns];
    return (height + 1) * round_up(width, is_tiny ? 4 : kMostLanes);
  }

  Index most_places() const { return round_up(kSetsOfLines * longest() * (is_tiny ? kMostLanes : 1), 2); }

  Cost cost(Value /*result*/) const { return {.effort = 2 * side() * side() * longest()}; }

  Execution execution(Value result) const {
    const Index lane_bytes = is_tiny ? kAlignment : bytes_of(result.dtype());
    return {.scratch = (matrices + 1) * room() * lane_bytes + most_places() * Index{sizeof(int)} + kAlignment,
            .counts_bytes = is_ragged && !is_tiny,
            .lookup_groups = each_row_alone(result)};
  }
};

/// Some lines of a padded matrix.
struct Places {
  const int* listed;  // null if they are the first
  Index count;

  Index operator[](Index i) const { return listed ? listed[i] : i; }
  bool are_adjacent() const { return count == 0 || (*this)[count - 1] - (*this)[0] + 1 == count; }
};

template <class T>
class MatrixGroups {
 public:
  using Matrix = Interleaved<T>;

  MatrixGroups(const MatrixKernel& op, const Call& call)
      : op_(op), call_(call), routines_(op.is_tiny ? *kernel::routines_in_lanes<T>() : *kernel::blocked_routines<T>()) {
    std::byte* const scratch = call.scratch<std::byte>();
    work_ = reinterpret_cast<T*>(scratch + (0 - reinterpret_cast<std::uintptr_t>(scratch)) % kAlignment);
    places_ = reinterpret_cast<int*>(work_ + (op.matrices + 1) * op.room() * lanes());
  }
  MatrixGroups(const MatrixGroups&) = delete;
  MatrixGroups& operator=(const MatrixGroups&) = delete;
  ~MatrixGroups() {
    *call_.flops += flops_;
    if (op_.is_ragged && !op_.is_tiny) *call_.bytes += bytes_;
  }

  const MatrixRoutines<T>* operator->() const { return &routines_; }
  T* work() const { return work_; }
  /// Where the scratch ends that MatrixKernel::execution asks for.
  template <class U>
  U* after_scratch() const {
    return reinterpret_cast<U*>(places_ + op_.most_places());
  }
  Index lanes() const { return routines_.lanes; }
  Index members() const { return members_; }
  /// The call's row that a member is.
  Index row_of(Index member) const { return first_ + member; }

  /// Goes on to the next group, and returns whether there is one.
  SKIPGRAD_NOINLINE bool next() {
    first_ += members_;
    members_ = std::min(lanes(), call_.rows - first_);
    made_ = 0;
    for (Index member = 0; member < members_ && op_.is_ragged; ++member) find_places(member);
    return members_ > 0;
  }

  /// A square op that has not checked its matrix takes as many rows as columns.
  Places places(Index member, Lines lines) const {
    if (!op_.is_ragged) return {nullptr, op_.sizes[lines]};
    const auto& counts = counts_[member];
    const bool is_clamped = op_.is_square && lines != kRightColumns;
    return {listed(member, lines), is_clamped ? std::min(counts[kRows], counts[kColumns]) : counts[lines]};
  }

  /// Of the group's matrices. Tiny ones are padded at their ends to one size.
  Index size(Lines lines) const {
    if (!op_.is_tiny) return places(0, lines).count;
    return lines == kRightColumns ? op_.sizes[lines] : op_.side();
  }

  /// Counts `factor` times the square of each member's side, times its number of `lines`.
  void count_flops(double factor, Lines lines = kRows) {
    for (Index member = 0; member < (op_.is_ragged ? members_ : 1); ++member) {
      const Index side = std::min(places(member, kRows).count, places(member, kColumns).count);
      const Index each = side * side * places(member, lines).count;
      flops_ += static_cast<Index>(factor * static_cast<double>(op_.is_ragged ? each : each * members_));
    }
  }

  [[noreturn]] SKIPGRAD_NOINLINE void refuse(Index member, std::initializer_list<MessagePart> fault) const {
    const Shape batch = call_.out_row().shape->before(call_.types->row_axes);
    const Index id = call_.id_of(row_of(member));
    Shape place = batch;
    for (int axis = 0; axis < batch.rank(); ++axis)
      place = place.with(axis, id / batch.from(axis + 1).size() % batch[axis]);
    std::string where;
    if (batch.size() > 1) where = batch.rank() == 1 ? join({" in row ", place[0]}) : join({" in row ", place});
    if (op_.is_in_loop) where += join({" at step ", id / call_.rows_per_step});
    fail(call_.name(), {"the matrix", where, " ", join(fault)});
  }

  SKIPGRAD_NOINLINE void require_square(bool in_same_places) const {
    for (Index member = 0; member < members_ && op_.is_ragged; ++member) {
      const Index rows = counts_[member][kRows];
      const int* const listed_rows = listed(member, kRows);
      if (rows != counts_[member][kColumns]) {
        refuse(member, {"has ", rows, " live rows, but ", counts_[member][kColumns], " live columns. ", kMaskBoth});
      } else if (in_same_places && !std::equal(listed_rows, listed_rows + rows, listed(member, kColumns))) {
        refuse(member, {"has its live rows in other places than its live columns. ", kMaskBoth});
      }
    }
  }

  Matrix make(Index rows, Index columns) {
    return {work_ + ++made_ * op_.room() * lanes(), rows, columns, columns, lanes()};
  }

  /// The live submatrices of an input. Tiny ones are padded with zeros, and `on_diagonal`.
  SKIPGRAD_NOINLINE Matrix load(int input, Lines down, Lines across, T on_diagonal = 0) {
    const Matrix to = make(size(down), size(across));
    if (op_.is_tiny && !op_.is_ragged) return to_lanes(input, to);
    if (op_.is_tiny) set_diagonal(to, on_diagonal);
    for (Index member = 0; member < members_; ++member) {
      const Places rows = places(member, down);
      const Places columns = places(member, across);
      for (Index i = 0; i < rows.count && columns.count > 0; ++i)
        read_row(input, member, rows[i], columns, to.at(i, 0) + member);
      bytes_ += rows.count * columns.count * kSize;
    }
    return to;
  }

  /// An input's rows as they are, with the stride of `to`.
  Matrix to_lanes(int input, const Matrix& to) const {
    const Index size = call_.in_row(input).size;
    kernel::rows_to_lanes<T>(call_.in<T>(input) + first_ * size, size, (call_.rows - first_) * size, to.data, work_);
    return to;
  }

  void from_lanes(const Matrix& from) const {
    const Index size = call_.out_row().size;
    kernel::lanes_to_rows<T>(from.data, size, (call_.rows - first_) * size, call_.out<T>() + first_ * size, work_);
  }

  void store(const Matrix& from, Lines down, Lines across) {
    if (op_.is_tiny && !op_.is_ragged) return from_lanes(from);
    for (Index member = 0; member < members_; ++member)
      store_member(from, member, 0, places(member, down), places(member, across));
  }

  /// Dead entries are left as they are.
  template <class From>
  SKIPGRAD_NOINLINE void store_member(const Interleaved<From>& from, Index member, int output, Places rows,
                                      Places columns) {
    const RowType& type = call_.out_row(output);
    for (Index i = 0; i < rows.count && columns.count > 0; ++i) {
      T* const to = call_.out<T>(output) + row_of(member) * type.size + rows[i] * (*type.shape)[-1];
      if (std::same_as<From, T> && from.lanes == 1 && columns.are_adjacent()) {
        copy_bytes(to + columns[0], from.at(i, 0), columns.count * kSize);
        continue;
      }
      for (Index j = 0; j < columns.count; ++j) to[columns[j]] = static_cast<T>(from.at(i, j)[member]);
    }
    bytes_ += rows.count * columns.count * kSize;
  }

  /// Zeros, but for the diagonal.
  static void set_diagonal(const Matrix& to, T value) {
    zero_bytes(to.data, to.size() * kSize);
    for (Index i = 0; i < std::min(to.rows, to.columns); ++i) std::fill_n(to.at(i, i), to.lanes, value);
  }

  /// Replaces each matrix by its symmetric part. It overwrites `turned`.
  void symmetrize(const Matrix& a, const Matrix& turned) const {
    constexpr T kTolerance{0.01};  // far above rounding, and far below a triangle that was left out
    routines_.transpose(a, turned);
    const std::uint32_t faulty = kernel::symmetrize<T>(a, turned.data, kTolerance);
    for (Index member = 0; member < members_ && faulty != 0; ++member) {
      if ((faulty >> member & 1U) != 0)
        refuse(member, {"is not symmetric. Give both its triangles, as (a + transpose(a)) / 2 does."});
    }
  }

 private:
  static constexpr Index kSize = sizeof(T);
  static constexpr const char* kMaskBoth =
      "Mask both its axes, as in masked(a, unsqueeze(live, -1) && unsqueeze(live, -2)).";

  int* listed(Index member, Lines lines) const { return places_ + (member * kSetsOfLines + lines) * op_.longest(); }

  void find_places(Index member) {
    if (!op_.is_tiny) id_ = call_.id_of(first_);
    for (const Lines lines : {kRows, kColumns, kRightColumns}) {
      const int input = op_.flags[lines];
      const bool* const live = input < 0 ? nullptr : call_.in<bool>(input) + row_of(member) * op_.sizes[lines];
      int* const to = listed(member, lines);
      Index count = 0;
      for (int i = 0; i < op_.sizes[lines]; ++i) {
        if (!live || live[i]) to[count++] = i;
      }
      counts_[member][lines] = count;
    }
  }

  void read_row(int input, Index member, Index row, Places columns, T* to) const {
    const Shape& shape = *call_.in_row(input).shape;
    const Index start = row * shape[-1] + columns[0];
    const bool is_one_piece = lanes() == 1 && columns.are_adjacent();
    const T* from = work_;
    if (call_.inputs[input]) {
      from = call_.in<T>(input) + row_of(member) * call_.in_row(input).size + start;
      if (is_one_piece) copy_bytes(to, from, columns.count * kSize);
    } else {
      const Index matrix = id_ % call_.rows_per_step * shape[-2] * shape[-1];
      call_.lookups[input].read(id_ / call_.rows_per_step, (matrix + start) * kSize,
                                (columns[columns.count - 1] - columns[0] + 1) * kSize,
                                reinterpret_cast<std::byte*>(is_one_piece ? to : work_));
    }
    for (Index j = 0; j < columns.count && !is_one_piece; ++j) to[j * lanes()] = from[columns[j] - columns[0]];
  }

  const MatrixKernel& op_;
  const Call& call_;
  const MatrixRoutines<T>& routines_;
  T* work_;      // and after it the matrices that are made
  int* places_;  // [members, kSetsOfLines, longest]
  std::array<std::array<Index, kSetsOfLines>, MatrixKernel::kMostLanes> counts_;
  Index first_ = 0;
  Index members_ = 0;
  Index made_ = 0;
  Index id_ = 0;  // of a large matrix
  Index flops_ = 0;
  Index bytes_ = 0;
};

}  // namespace skipgrad::detail
