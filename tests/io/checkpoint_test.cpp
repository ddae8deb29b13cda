#if !defined(_WIN32)
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <csignal>
#include <skipgrad/io.hpp>

#include "support/support.hpp"

namespace {

/// A run with shuffling, dropout, carried state, a schedule and two optimizers.
struct Run {
  sg::Parameters<float> params;
  sg::Embedding<float> embed{params / "embed", 5, 2};
  sg::Stateful<sg::Gru<float>> gru{params / "gru", sg::Gru(params / "gru", 2, 5), 2};
  sg::Adam adam{params / "gru", {.learning_rate = 0.1}};
  sg::Sgd sgd{params / "embed", {.learning_rate = 0.1, .momentum = 0.9}};
  int position = 0;

  Run& train(int steps) {
    adam.set_schedule(sg::cosine_schedule(10));
    const auto step = sg::compile([&](Ids ids, Flags live) {
      return sg::cross_entropy(sg::dropout(gru(embed(sg::masked(ids, live))).outputs, 0.3), ids);
    });
    const sg::Buckets buckets({{3}, {1}, {2}, {3}, {2}, {3}, {1}}, {.boundaries = {{3}}, .max_tokens = 6});
    for (const int end = position + steps; position < end; ++position) {
      const auto [ids, live] = buckets.epoch(position / 4)[position % 4].pad(
          0, [](Index i) { return std::vector<int>(1 + i % 3, static_cast<int>(i % 5)); });
      step.backward(ids, live);
      adam.step();
      sgd.step();
    }
    return *this;
  }

  std::string save(const std::filesystem::path& path) const {
    sg::save(path, params, adam, sgd, sg::Metadata{{"position", std::to_string(position)}});
    return read_file(path);
  }
  Run& load(const std::filesystem::path& path) {
    position = std::stoi(sg::load(path, params, adam, sgd).at("position"));
    return *this;
  }
};

Run run_with(std::uint64_t seed) { return {sg::Parameters<float>(seed)}; }

#if defined(_WIN32)
/// Windows cannot fork, so there it is the same process.
int in_new_process(const std::function<void()>& work) { return work(), 0; }
#else
/// Returns the exit status.
int in_new_process(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      work();
    } catch (const sg::Error&) {
      _exit(3);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
#endif

}  // namespace

TEST_CASE("10 steps equal 6 steps, a save, a new process and 4 more, bit for bit", "[checkpoint]") {
  const ScratchFolder folder;
  REQUIRE(in_new_process([&] { run_with(1).train(6).save(folder / "six"); }) == 0);
  REQUIRE(in_new_process([&] { run_with(99).load(folder / "six").train(4).save(folder / "resumed"); }) == 0);
  CHECK((read_file(folder / "resumed") == run_with(1).train(10).save(folder / "straight")));
}

TEST_CASE("a checkpoint of format version 1 opens whole", "[checkpoint]") {
  const std::filesystem::path fixture = FIXTURES "/checkpoint_v1.safetensors";
  Run run = run_with(2);
  run.load(fixture);
  CHECK((run.position == 6 && run.adam.steps() == 6));
  CHECK(run.embed.weight().value() == sg::load_tensor<float>(fixture, "embed.weight"));
  check_close(all_values(run.train(4).params), all_values(run_with(1).train(10).params), 1e-4);
}

TEST_CASE("a checkpoint replaces an existing file, under a path outside ASCII", "[checkpoint]") {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / u8"模型 é" / u8"вес.safetensors";
  std::filesystem::create_directory(path.parent_path());
  run_with(1).save(path);
  const std::string second = run_with(2).train(1).save(path);
  CHECK((run_with(3).load(path).save(path) == second));
  CHECK(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}) == 1);
  CHECK_THROWS_WITH(sg::load_metadata(path.parent_path() / u8"нет"), mentions("нет"));
}

TEST_CASE("no flipped bit changes what a checkpoint loads", "[checkpoint]") {
  const ScratchFolder folder;
  const std::string good = run_with(1).train(2).save(folder / "good");
  Run run = run_with(2);
  for (std::size_t at = 0; at < good.size(); at += 7) {
    std::string damaged = good;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    try {
      run.load(folder.write("damaged", damaged));
    } catch (const sg::Error&) {
      continue;
    }
    CHECK((run.save(folder / "again") == good));
  }
  CHECK_THROWS_WITH(run.load(folder.write("damaged", good.substr(0, good.size() - 1) + "x")), mentions("checksum"));
}

#if !defined(_WIN32)
TEST_CASE("saving over a file keeps its permissions", "[checkpoint]") {
  const ScratchFolder folder;
  for (const auto wanted : {std::filesystem::perms{0600}, std::filesystem::perms{0666}}) {
    std::filesystem::permissions(folder.write("file", ""), wanted);
    run_with(1).save(folder / "file");
    CHECK(std::filesystem::status(folder / "file").permissions() == wanted);
  }
}

TEST_CASE("a full disk or a kill leaves the last checkpoint whole", "[checkpoint]") {
  const ScratchFolder folder;
  const std::string before = run_with(1).save(folder / "last");
  for (const bool killed : {false, true}) {
    const int status = in_new_process([&] {
      const rlimit small{500, 500};
      const rlimit no_core{0, 0};
      setrlimit(RLIMIT_FSIZE, &small);
      setrlimit(RLIMIT_CORE, &no_core);
      std::signal(SIGXFSZ, killed ? SIG_DFL : SIG_IGN);
      run_with(2).save(folder / "last");
    });
    CHECK(status == (killed ? -1 : 3));
    CHECK((read_file(folder / "last") == before));
    if (!killed) CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  }
}

#endif

TEST_CASE("loading is all or nothing, and names what is wrong", "[checkpoint]") {
  const ScratchFolder folder;
  const std::string good = run_with(1).train(2).save(folder / "good");
  Run run = run_with(2);
  const std::string before = run.save(folder / "before");
  const auto edited = [&](const std::string& from, const std::string& to) {
    return folder.write("edited", std::string(good).replace(good.find(from), from.size(), to));
  };
  CHECK_THROWS_WITH(run.load(edited(R"(format":"1")", R"(format":"2")")), mentions("format version is 2"));
  CHECK_THROWS_WITH(run.load(edited("momentum_buffer", "momentum_bufFer")),
                    mentions("momentum_buffer") && mentions("missing"));
  CHECK_THROWS_WITH(run.load(edited("[5,2]", "[2,5]")), mentions("embed.weight") && mentions("[2, 5] in the file"));
  CHECK_THROWS_WITH(sg::load(folder / "good", run.params, run.sgd, run.adam),
                    mentions("Adam in the file, but Sgd here"));
  CHECK_THROWS_WITH(sg::load(folder / "good", run.params, run.adam), mentions("holds 2 optimizers"));
  CHECK_THROWS_WITH(run.load(folder / "absent"), mentions("absent") && mentions("No such file"));
  CHECK((run.save(folder / "after") == before));
}

TEST_CASE("a checkpoint can be saved just after a group gains a moment", "[checkpoint]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params;
  params.add("w", Floats::ones({2})).set_grad(Floats::ones({2}));
  sg::Sgd sgd(params);
  sgd.step();
  sgd.add_group(params / "w", {.momentum = 0.9});
  sg::save(folder / "file", params, sgd);
  CHECK(sg::load_tensor<float>(folder / "file", "skipgrad.optimizer.0.w.momentum_buffer") == Floats::zeros({2}));
}

TEST_CASE("weights load alone, renamed or in part", "[checkpoint]") {
  const ScratchFolder folder;
  const Run from = run_with(1);
  from.save(folder / "checkpoint");
  sg::save_weights(folder / "weights", from.params);
  for (const char* file : {"checkpoint", "weights"}) {
    const sg::Parameters<double> params;
    const sg::Gru gru(params / "model.rnn", 2, 5);
    CHECK_THROWS_WITH(sg::load_weights(folder / file, params, {.rename = {{"gru", "model.rnn"}}}),
                      mentions("\"embed.weight\": it is unexpected"));
    sg::load_weights(folder / file, params, {.rename = {{"gru", "model.rnn"}}, .ignore = {"embed"}});
    CHECK(all_values(params) == all_values(from.params / "gru"));
  }
}
