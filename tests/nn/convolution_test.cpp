// Convolution against plain loops, at sizes on both sides of the choice between direct and unfolded products.

#include "support/support.hpp"

namespace {

struct ConvCase {
  Index in;  // channels of a group
  Index out;
  Index groups = 1;
  Index kernel = 3;
  Index stride = 1;
  Index dilation = 1;
  Index size = 7;  // an image is this high, and two more wide
};

/// For the loss `sum(square(conv(x))) / 2`: the gradients of the weight, the bias and `x`, and then the result.
template <class T>
std::vector<double> convolved_by_loops(const ConvCase& c, const sg::Parameters<T>& params, const Shape& result) {
  const sg::Tensor<T> x = params.at("x").value();
  const sg::Tensor<T> weight = params.at("weight").value();
  const sg::Tensor<T> bias = params.at("bias").value();
  Doubles y = Doubles::zeros(result);
  std::array slopes{Doubles::zeros(weight.shape()), Doubles::zeros(bias.shape()), Doubles::zeros(x.shape())};
  for (Index i = 0; i < y.size(); ++i) {
    const Index filter = i % result[3];
    const Index image = i / result.from(1).size();
    const auto for_each_term = [&](const auto& f) {
      for (Index tap = 0; tap < c.kernel * c.kernel; ++tap) {
        const Index line = i / result.from(2).size() % result[1] * c.stride - 1 + tap / c.kernel * c.dilation;
        const Index column = i / result[3] % result[2] * c.stride - 1 + tap % c.kernel * c.dilation;
        if (line < 0 || line >= c.size || column < 0 || column >= c.size + 2) continue;
        const Index first = (((image * c.size + line) * (c.size + 2) + column) * c.groups + filter / c.out) * c.in;
        for (Index k = 0; k < c.in; ++k) f((filter * c.in + k) * c.kernel * c.kernel + tap, first + k);
      }
    };
    double& total = y.data()[i] = bias(filter);
    for_each_term([&](Index w, Index at) { total += weight.data()[w] * x.data()[at]; });
    slopes[1](filter) += total;
    for_each_term([&](Index w, Index at) {
      slopes[0].data()[w] += total * x.data()[at];
      slopes[2].data()[at] += total * weight.data()[w];
    });
  }
  std::vector<double> all;
  for (const Doubles& part : {slopes[0], slopes[1], slopes[2], y}) all.insert(all.end(), part.begin(), part.end());
  return all;
}

template <class T>
void check_convolution(const ConvCase& c, double tolerance) {
  const sg::Parameters<T> params(1);
  const sg::Conv2d<T> conv(params, c.groups * c.in, c.groups * c.out, c.kernel,
                           {.stride = c.stride, .padding = 1, .dilation = c.dilation, .groups = c.groups});
  const auto x = params.add_normal("x", {2, c.size, c.size + 2, c.groups * c.in});
  const auto loss = [&] {
    const sg::Var<T> y = conv(x);
    return std::pair{sg::sum(sg::square(y)) / 2, y};
  };
  Shape result;
  const auto run = [&](int threads) {
    const sg::Tensor<T> y = sg::compile(loss, {.threads = threads}).backward().second;
    result = y.shape();
    std::vector<double> all = take_gradients(params);
    all.insert(all.end(), y.begin(), y.end());
    return all;
  };
  const std::vector<double> got = run(1);
  check_close(got, convolved_by_loops(c, params, result), tolerance);
  check_close(run(3), got, 0);
}

}  // namespace

TEST_CASE("a convolution and its gradients match plain loops, however it is multiplied", "[layers]") {
  const std::vector<ConvCase> cases{
      {.in = 2, .out = 5},
      {.in = 3, .out = 4},
      {.in = 3, .out = 5},
      {.in = 4, .out = 9, .groups = 3, .dilation = 2},
      {.in = 16, .out = 16, .size = 15},
      {.in = 9, .out = 8},
      {.in = 23, .out = 8, .groups = 2},
      {.in = 7, .out = 70, .stride = 2, .size = 12},
      {.in = 13, .out = 33, .groups = 2, .stride = 3, .dilation = 2, .size = 12},
      {.in = 8, .out = 6, .kernel = 1, .stride = 2},
      {.in = 5, .out = 6, .kernel = 4, .stride = 2, .dilation = 2},
      {.in = 5, .out = 6, .stride = 3, .size = 1},
      {.in = 6, .out = 128, .size = 3},
      {.in = 6, .out = 129, .size = 3},
      {.in = 256, .out = 6, .size = 3},
      {.in = 257, .out = 6, .kernel = 2, .stride = 2, .size = 3},
      {.in = 150, .out = 6, .kernel = 4, .size = 3},
  };
  for (const ConvCase& c : cases) {
    CAPTURE(c.in, c.out, c.kernel, c.stride);
    check_convolution<double>(c, 1e-12);
    check_convolution<float>(c, 1e-4);
  }
}
