#pragma once

// The kinds that a graph in text may name. A new kind is listed here. Only a program that reads graphs includes this.

#include "skipgrad/detail/ir/parser.hpp"
#include "skipgrad/detail/primitives/all.hpp"

namespace skipgrad::detail {

template <class... F>
void add_unary_kinds(Vocabulary& vocabulary) {
  vocabulary.add_kinds<F..., Derivative<F>...>();
}

inline Vocabulary all_kinds() {
  Vocabulary all;
  // ir/
  all.add_kinds<ArgumentLeaf, SlotLeaf, ConstantLeaf, Decision, RearrangeMask, ReshapeMask, PermuteAtoms, FirstEntries,
                SliceAtoms, ReshapeAtoms, SpreadMask, PadMask, PlaceAtoms, AnyOverAxes, AnyOverWide, AnyOverSteps,
                ReduceAxes, ReduceSteps>();
  // attention/
  all.add_kinds<MemoryGradient, AttentionGradient, Attention, BeamStep, Append, ExtendPath, AttendCached,
                AttendHeadsGradient, AttendHeads, Rotate>();
  // control/
  all.add_kinds<GateGradient, ScaleGradient, OpenCarry, LoadCarry, StoreCarry, CloseCarry, MoveSteps, AtomsIntoLoop,
                AtomsOutOfLoop>();
  // custom/
  all.add_kinds<UserCode, CustomGradient, StandIn>();
  // effects/
  all.add_kinds<AccumulateGradient, GivenWeight, GradientOfFirst, Print, Refusal, Watch>();
  // entrywise/
  add_unary_kinds<Relu, LeakyRelu, Sigmoid, Tanh, Silu, Gelu, Softplus, Exp, Expm1, Log, Log1p, LogOfTotal, Sin, Cos,
                  Erf, LeastVariance, Square, Sqrt, Deviation, Rsqrt, Abs, Round, Floor, Ceil, Sign>(all);
  all.add_kinds<Gap, LogAddExp, Add, Subtract, Multiply, Divide, ZeroWhereZero, ShareOfMaximum, ShareOfMinimum, Maximum,
                Minimum, CheckRange, Cast, Atan2, Pow, Less, LessEqual, Equal, NotEqual, BinaryCrossEntropyDerivative,
                BinaryCrossEntropy, LogitCrossEntropyDerivative, LogitCrossEntropy, LstmGatesGradient, LstmGates, Draw,
                Dropout, Remainder, Polygamma>();
  // indexing/
  all.add_kinds<NumberIds, NamedRows, LookUpStored, Embed, MoveByIndex, ScatterRows, GatherRows, LookUpGradient,
                AddToRows, LookUp, DistinctIds, ReplaceRows>();
  // linalg/
  all.add_kinds<Lu, Solve, Determinant, Cholesky, CholeskyGradient, MatrixExp, Decompose, Diagonal, DiagonalMatrix>();
  // movement/
  all.add_kinds<Copy, Reshape, ReshapeRows, PadLines, Concat, Unslice, Slice, Split, Fill, Expand, Permute, Flip,
                MaskView, MaskedZeros, StopGradient, Where, ZeroFill, ReplaceWhere, ByRows>();
  // product/
  all.add_kinds<LeaveOutDead, Matmul, BatchedMatmul, SmallMatmul, WeightGradient, AddWeightGradients>();
  // reduction/
  all.add_kinds<RunningSum, RunningSumOfRows, NeedEarlierRows, RunningOr, UpToLast, Extreme, SharedExtreme, NormScale,
                Norm, Order, SoftmaxGradient, Softmax, CrossEntropyGradient, CrossEntropy, ClassLossesGradient,
                ClassWeightsGradient, ClassLosses, StandardizeGradient, Standardize, SumAxis, SumStoredRows, SumRows>();
  all.add_kinds<SumAcrossRows, LinearRecurrence, LogSumExpBefore>();
  all.add_kinds<NotLess, CountFlags>();
  // window/
  all.add_kinds<ConvWeightGradient, Convolve, SumTaps, LargestTap, WindowMask, CoverWindows>();
  all.add_kinds<Fourier, Frames, OverlapAdd>();
  return all;
}

}  // namespace skipgrad::detail
