// Graphs as text, and each pass on the graph that its header shows.
#include <set>

#include "detail/pass_examples.hpp"

namespace text_test {

using namespace sg::detail;
using ::Real;

/// The lines of a file from the one after `first` up to the next `end`, each without `prefix`.
std::string lines_between(const std::string& path, const std::string& first, const std::string& end,
                          const std::string& prefix = "") {
  std::ifstream file(SOURCES "/" + path);
  std::string line;
  while (std::getline(file, line) && line != first) {
  }
  std::string text;
  while (std::getline(file, line) && line != end && line.starts_with(prefix)) text += line.substr(prefix.size()) + "\n";
  return text;
}

/// So that a long line may be wrapped.
std::string words_of(const std::string& text) {
  std::istringstream in(text);
  std::string words;
  for (std::string word; in >> word;) words += word + " ";
  return words;
}

/// A function, traced in training mode.
template <class F, class... T>
struct TracedCall {
  std::array<Argument, sizeof...(T)> arguments;
  Trace trace;

  explicit TracedCall(F function, const sg::Tensor<T>&... tensors)
      : arguments{Argument{dtype_of<T>, &tensors.shape(), tensors.data()}...} {
    trace.tracer.training = true;
    trace.record(arguments, {&function, &Signature<F, T...>::trace}, nullptr);
  }
};

std::string text_of(Graph& graph) {
  const OpenGraph open(graph);
  return print_graph();
}

/// Holds a loss and its gradients against those of the graph that was printed and read back.
template <class F, class... T>
void check_reads_back(const sg::Parameters<double>& params, const F& function, const sg::Tensor<T>&... tensors) {
  TracedCall traced(function, tensors...);
  const std::string text = text_of(traced.trace.graph);
  Vocabulary vocabulary = all_kinds();
  vocabulary.slots = traced.trace.graph.slots;
  vocabulary.code = traced.trace.graph.code;
  Graph read = read_graph(text, vocabulary);
  CHECK(text_of(read) == text);

  const auto run = [&](const Graph& graph) {
    Workspace workspace(1);
    const auto is_trained = [](Value leaf) { return is_parameter(leaf); };
    workspace.bind(build_plan(graph, {Gradients::plain, is_trained}, {}));
    workspace.run(traced.arguments, 7, nullptr);
    std::vector<double> all = take_gradients(params);
    workspace.read_result(0, &all.emplace_back());
    return all;
  };
  const std::vector<double> want = run(traced.trace.graph);
  CHECK(std::isfinite(want.back()));
  CHECK(run(read) == want);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::istringstream in(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

/// The lines that only `from` has, each after `sign`.
std::string lines_lacking(const std::string& from, const std::string& other, const char* sign) {
  const std::vector<std::string> others = lines_of(other);
  std::string text;
  for (const std::string& line : lines_of(from)) {
    if (std::find(others.begin(), others.end(), line) == others.end()) text += sign + line + "\n";
  }
  return text;
}

TEST_CASE("each pass does what its header shows", "[text][passes]") {
  for (const pass_examples::Example& example : pass_examples::kExamples) {
    const std::string header = join({"include/skipgrad/detail/passes/", example.header, ".hpp"});
    CAPTURE(header);
    const std::string after =
        pass_examples::graph_after(example, lines_between(header, "// Before:", "// After:", "//"));
    INFO("After:\n" << after);
    CHECK(words_of(after) == words_of(lines_between(header, "// After:", "", "//")));
  }
}

TEST_CASE("each pass has an example", "[text][passes]") {
  for (const Pass& pass : passes_for({}, {})) {
    CAPTURE(pass.name);
    const auto shows_it = [&](const auto& example) { return std::string(example.pass) == pass.name; };
    CHECK(std::any_of(pass_examples::kExamples.begin(), pass_examples::kExamples.end(), shows_it));
  }
}

TEST_CASE("the architecture page shows what the passes do to its program", "[text][passes]") {
  const sg::Parameters<float> params;
  const sg::Linear layer(params, 16, 16);
  const Floats x = Floats::ones({4, 16});
  const Bools live = Bools::ones({4});
  TracedCall traced([&](Float in, Flags flags) { return sg::sum(sg::masked(sg::relu(layer(in)), flags)); }, x, live);
  const OpenGraph open(traced.trace.graph);
  const auto every_slot = [](Value /*leaf*/) { return true; };
  Compilation compilation{traced.trace.graph, {}, {Gradients::plain, every_slot}};

  std::string before = print_compilation(compilation);
  std::string shown = "@@ tracing @@\n" + lines_lacking(before, "", "+");
  for (const Pass& pass : passes_for(compilation.options, compilation.goal)) {
    if (!pass.is_on) continue;
    run_pass(pass, compilation);
    const std::string after = print_compilation(compilation);
    if (after == before) continue;
    shown += join({"\n@@ ", pass.name, " @@\n", lines_lacking(before, after, "-"), lines_lacking(after, before, "+")});
    before = after;
  }
  INFO("docs/architecture.md should show:\n" << shown);
  CHECK(words_of(shown) == words_of(lines_between("docs/architecture.md", "```diff", "```")));
}

TEST_CASE("a traced graph reads back from its text, and gives the same bits", "[text]") {
  const sg::Parameters<double> params(1);
  const Bools live = mask_from({"111101", "011100", "000000"});
  const Doubles x = poisoned(random_tensor({3, 6, 4}, 1), live);

  SECTION("loops, a checkpoint, additive attention and dropout") {
    const sg::Lstm lstm(params / "lstm", 4, 4, {.layers = 2, .dropout = 0.3, .keep_every = 4});
    const sg::BahdanauAttention attention(params / "a \"quoted\" name", 4, 4, 3);
    const auto loss = [&](Real in, Flags flags) {
      const Real y = lstm(sg::masked(in, flags)).outputs;
      return sg::mean(sg::gelu(attention(y, attention.prepare(y)).context));
    };
    check_reads_back(params, loss, x, live);
  }
  SECTION("windows, padding, heads and a state") {
    const sg::Conv1d conv(params / "conv", 4, 4, 3, {.stride = 2, .padding = 1});
    const sg::MultiheadAttention heads(params / "heads", 4, 2);
    const sg::BatchNorm norm(params / "norm", 4);
    const auto loss = [&](Real in, Flags flags) {
      const Real y = norm(conv(sg::pad(sg::masked(in, flags), 1, 1, 2, 0.1)));
      return sg::sum(sg::max(heads(y, y, y).context, 1));
    };
    check_reads_back(params, loss, x, live);
  }
  SECTION("a gradient as a value, a gate, and a rule of the user's") {
    const sg::Linear layer(params, 4, 4);
    const auto loss = [&](Real in, Flags flags) {
      in = sg::masked(in, flags);
      const Real y = sg::gated(sg::select(flags, 1, 0), in, [&](Real kept) { return sg::tanh(layer(kept)); });
      const Real slope = sg::grad(sg::matmul(y, sg::transpose(y)), in);
      const auto rule = [](const std::vector<Real>&, const Real&, const Real& g) { return std::vector{g * 0.1}; };
      return sg::sum(sg::square(sg::custom_gradient(slope, {slope}, 2, rule)));
    };
    check_reads_back(params, loss, x, live);
  }
}

TEST_CASE("a text that is no graph is refused with its line", "[text]") {
  const auto read = [](const std::string& text) { read_graph("%2 = argument : float[4]\n" + text, all_kinds()); };
  CHECK_NOTHROW(read("outputs {results=[%2]}  # a comment"));
  CHECK_THROWS_WITH(read("%3 = tan(%2) : float[4]\noutputs"), mentions("in line 2, the kind \"tan\" is not known"));
  CHECK_THROWS_WITH(read("%3 = tanh(%4) : float[4]\noutputs"), mentions("%4 is never made"));
  CHECK_THROWS_WITH(read("%2 = argument : float[4]\noutputs"), mentions("made twice"));
  CHECK_THROWS_WITH(read("%3 = tanh(%2) : float[4] {loop=1}\noutputs"), mentions("there is no loop 1"));
  CHECK_THROWS_WITH(read("%3 = tanh(%2) : float[4] {name=\"t"), mentions("closing quote"));
  CHECK_THROWS_WITH(read(""), mentions("is missing"));
}

TEST_CASE("no two kinds have one name", "[text]") {
  std::set<std::string> names;
  for (const Vocabulary::Entry& entry : all_kinds().kinds) {
    CAPTURE(entry.kind->name);
    CHECK(names.insert(entry.kind->name).second);
  }
}

}  // namespace text_test
