#pragma once

// Says in drafts what the call of a kernel would do, for copies and for the small float kernels of recurrent cells. Any
// other call is kept whole. Kernels are recognised here by their addresses, and have no such member of their own, so
// that only a program that pins compiles this.

#include "skipgrad/detail/cpu/ops/all.hpp"
#include "skipgrad/detail/cpu/straight/drafts.hpp"

namespace skipgrad::detail {

class Translation {
 public:
  /// `keep` stores a call, and returns its index.
  Translation(List<StepDraft>& drafts, Callback<Index(const Kernel&, const Call&)> keep)
      : drafts_(drafts), keep_(keep) {}

  void add(const Kernel& kernel, const Call& call) {
    first_ = std::ssize(drafts_);
    if (add_copies(kernel, call) || add_arithmetic(kernel, call) || add_program(kernel, call)) return;
    StepDraft whole{.does = StepDraft::Does::call, .call = keep_(kernel, call), .is_opaque = true};
    if (const auto* product = as<MatmulKernel, float>(kernel); product && !product->takes_saved) {
      const Index addends = product->addend == Matmul::Addend::rows ? call.rows : 1;
      whole.in = {floats(call.inputs[0], 0, call.rows * call.in_row(0).size),
                  floats(call.inputs[1], 0, call.in_row(1).size),
                  floats(addend_of(*product, call), 0, addends * call.out_row().size)};
      whole.out[0] = floats(call.outputs[0], 0, call.rows * call.out_row().size);
      whole.is_opaque = product->saves_product;
    }
    drafts_.push_back(whole);
  }

  /// What the replay would gather for one of a call's inputs.
  void add_gather(const Call& call, int input) {
    first_ = std::ssize(drafts_);
    copy_rows(call, input, call.in_row(input).bytes, call.inputs[input]);
  }

 private:
  using Does = TileStep::Does;

  // Beyond these sizes a kernel's own loop is as fast.
  static constexpr Index kMostRows = 4;
  static constexpr Index kMostEntries = 512;
  static constexpr Index kMostWeightsForRows = 1024;

  template <class Struct, class... T>
  static const Struct* as(const Kernel& kernel) {
    return kernel.run == run_kernel<Struct, T...> ? static_cast<const Struct*>(kernel.state) : nullptr;
  }
  template <class Struct, class... T>
  static bool is(const Kernel& kernel) {
    return kernel.run == run_kernel<Struct, T...>;
  }

  static ByteSpan floats(const void* data, Index first, Index count) {
    if (!data) return {};
    return {static_cast<const std::byte*>(data) + first * Index{sizeof(float)}, count * Index{sizeof(float)}};
  }

  static const void* addend_of(const MatmulKernel& product, const Call& call) {
    return product.addend == Matmul::Addend::none ? nullptr : call.inputs[2];
  }

  /// It lengthens the last copy of the same call, if it goes on where that ended.
  void copy(const std::byte* to, const std::byte* from, Index bytes) {
    if (bytes == 0 || to == from) return;
    if (std::ssize(drafts_) > first_) {
      StepDraft& last = drafts_.back();
      if (last.in[0].data + last.in[0].bytes == from && last.out[0].data + last.out[0].bytes == to) {
        last.in[0].bytes = last.out[0].bytes += bytes;
        return;
      }
    }
    drafts_.push_back({StepDraft::Does::copy, {{{from, bytes}}}, {{{to, bytes}}}});
  }

  /// At least in each of its steps, which a loop will read one at a time.
  static bool has_few_rows(const Call& call) { return call.rows_per_step <= kMostRows && call.rows <= kMostEntries; }

  /// The call's own rows of an input that it looks up.
  void copy_rows(const Call& call, int input, Index bytes, const std::byte* to) {
    call.for_each_row([&](Index i, Index step, Index row) {
      copy(to + i * bytes, call.lookups[input].find(step, row * bytes), bytes);
    });
  }

  bool add_copies(const Kernel& kernel, const Call& call) {
    if (is<CopyKernel>(kernel)) {
      copy(call.outputs[0], call.inputs[0], call.rows * call.out_row().bytes);
    } else if (is<OpenCarryKernel>(kernel) || is<LoadCarryKernel>(kernel) || is<ReshapeRowsKernel>(kernel)) {
      copy_rows(call, 0, call.out_row().bytes, call.outputs[0]);
    } else if (is<StoreCarryKernel>(kernel)) {
      const Index bytes = call.in_row(2).bytes;
      call.for_each_row([&](Index i, Index step, Index row) {
        const std::byte* to = call.outputs[0] ? call.outputs[0] + i * bytes : call.lookups[0].find(step, row * bytes);
        copy(to, call.inputs[2] + i * bytes, bytes);
      });
    } else if (const auto* move = as<MoveStepsKernel>(kernel); move && call.rows <= move->steps * move->rows_after) {
      // It has no more rows than one sequence, which mostly lie in order and so make one copy.
      const Index bytes = call.out_row().bytes;
      move->for_each_source(call, [&](Index i, Index step, Index row) {
        copy(call.outputs[0] + i * bytes, call.lookups[0].find(step, row * bytes), bytes);
      });
    } else if (const auto* split = as<SplitKernel>(kernel); split && has_few_rows(call)) {
      add_split(*split, call);
    } else if (const auto* joining = as<JoiningKernel>(kernel); joining && call.rows <= kMostRows) {
      return add_concat(*joining, call);
    } else {
      return false;
    }
    return true;
  }

  void add_split(const SplitKernel& split, const Call& call) {
    for (Index row = 0; row < call.rows; ++row) {
      const std::byte* from = call.inputs[0] + row * call.in_row(0).bytes;
      for (int i = 0; i < split.parts; from += call.out_row(i++).bytes) {
        if (call.outputs[i]) copy(call.outputs[i] + row * call.out_row(i).bytes, from, call.out_row(i).bytes);
      }
    }
  }

  bool add_concat(const JoiningKernel& joining, const Call& call) {
    Index given = 0;
    for (int i = 0; i < joining.parts; ++i) given += call.in_row(i).bytes;
    const bool pads = given < call.out_row().bytes;
    if (pads || call.types->row_axes > joining.axis) return false;
    const std::byte* to = call.outputs[0];
    for (Index row = 0; row < call.rows; ++row) {
      for (int i = 0; i < joining.parts; to += call.in_row(i++).bytes)
        copy(to, call.inputs[i] + row * call.in_row(i).bytes, call.in_row(i).bytes);
    }
    return true;
  }

  bool add_arithmetic(const Kernel& kernel, const Call& call) {
    if (const auto* unary = as<UnaryKernel>(kernel)) return add_formula(unary->formula, unary->entries(call));
    if (const auto* binary = as<BinaryKernel>(kernel)) return add_formula(binary->formula, binary->entries(call, 0));
    if (const auto* product = as<MatmulKernel, float>(kernel)) return add_product(*product, call);
    return is<LstmGatesKernel, float>(kernel) && add_lstm(call);
  }

  static std::optional<Does> tile_step_for(const Formula& given) {
    const auto has = [&]<class F>(F) { return given.map == kernels_of<F>(DType::f32).value; };
    if (has(formula::Add{})) return Does::add;
    if (has(formula::Multiply{})) return Does::multiply;
    if (has(formula::Subtract{})) return Does::subtract;
    if (has(formula::Divide{})) return Does::divide;
    if (has(formula::Relu{})) return Does::relu;
    if (has(formula::Square{})) return Does::square;
    if (has(formula::Sigmoid{})) return Does::sigmoid;
    if (has(formula::Tanh{})) return Does::tanh;
    return std::nullopt;
  }

  bool add_formula(const Formula& given, const Entries& e) {
    const std::optional<Does> does = tile_step_for(given);
    const bool is_flat = e.is_flat();
    if (!does || e.rows * e.width > kMostEntries || (!is_flat && e.rows > kMostRows)) return false;
    const Index count = is_flat ? e.rows * e.width : e.width;
    for (Index row = 0; row < (is_flat ? 1 : e.rows); ++row) {
      const auto span = [&](const Entries::Operand& x) {
        return floats(x.data, row * x.row, x.column == 0 ? 1 : count);
      };
      drafts_.push_back(
          {StepDraft::Does::formulas, {span(e.a), span(e.b)}, {floats(e.out, row * e.out_row, count)}, *does});
    }
    return true;
  }

  bool add_product(const MatmulKernel& product, const Call& call) {
    const Index depth = call.in_row(0).size;
    const Index width = call.out_row().size;
    std::optional<Does> epilogue;
    if (product.epilogue) epilogue = product.relu ? Does::relu : tile_step_for(*product.formula);
    const bool is_small = call.rows == 1 || (has_few_rows(call) && depth * width <= kMostWeightsForRows);
    const bool is_plain = call.gemm_kernels == &full_precision_kernels<float>() && !product.saves_product;
    if (!is_small || !is_plain || (product.epilogue && !epilogue)) return false;
    for (Index row = 0; row < call.rows; ++row) {
      const ByteSpan out = floats(call.outputs[0], row * width, width);
      drafts_.push_back(
          {StepDraft::Does::product,
           {floats(call.inputs[0], row * depth, depth), floats(call.inputs[1], 0, call.in_row(1).size),
            floats(addend_of(product, call), product.addend == Matmul::Addend::rows ? row * width : 0, width)},
           {out}});
      if (epilogue) drafts_.push_back({StepDraft::Does::formulas, {out}, {out}, *epilogue});
    }
    return true;
  }

  bool add_lstm(const Call& call) {
    const Index units = call.out_row().size;
    const bool saves_gates = call.outputs[2] != nullptr;
    if (saves_gates || call.rows > kMostRows) return false;
    for (Index at = 0; at < call.rows * units; at += units) {
      const ByteSpan new_cell =
          call.outputs[1] ? floats(call.outputs[1], at, units) : floats(call.scratch_memory, 0, units);
      drafts_.push_back({StepDraft::Does::lstm,
                         {floats(call.inputs[0], 4 * at, 4 * units), floats(call.inputs[1], at, units)},
                         {floats(call.outputs[0], at, units), new_cell}});
    }
    return true;
  }

  /// A fused chain whose rows are one block is just its steps.
  bool add_program(const Kernel& kernel, const Call& call) {
    const auto* fused = as<FusedKernel>(kernel);
    if (!fused || call.rows > fused->program->block || !fused->program->repeated.empty()) return false;
    fused->program->for_each_step(call, {0, call.rows}, [&](const Kernel& own, const Call& part) { add(own, part); });
    return true;
  }

  List<StepDraft>& drafts_;
  Callback<Index(const Kernel&, const Call&)> keep_;
  Index first_ = 0;  // of the drafts of the call that is being added
};

}  // namespace skipgrad::detail
