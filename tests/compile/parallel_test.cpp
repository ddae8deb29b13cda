#if defined(__linux__)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <mutex>
#include <set>
#include <thread>

#include "skipgrad/runtime/team.hpp"
#include "support/lent_threads.hpp"
#include "support/support.hpp"

namespace {

struct ThreadedModel {
  sg::Parameters<float> params{1};
  sg::Embedding<float> embed{params / "embed", 50, 24};
  sg::Conv1d<float> conv{params / "conv", 24, 40, 3, {.padding = 1}};
  sg::BatchNorm<float> norm{params / "norm", 40};
  sg::AttentionLstmCell<float> cell{params / "cell", 24, 70, 40, 33};
  sg::Linear<float> head{params / "head", 70, 50};
  Ints ids = random_tensor<int>({37, 9}, 1, 0, 50);
  Bools live = random_mask({37, 9}, 2);

  Float operator()(const Ids& tokens, const Flags& mask) const {
    const Float x = embed(sg::masked(tokens, mask));
    const auto memory = cell.prepare(norm(conv(x)));
    const auto body = [&](sg::LstmState<float> state, Float step) {
      state = cell(step, state, memory).state;
      return std::pair{state, head(sg::dropout(state.h, 0.1))};
    };
    return sg::cross_entropy(sg::scan(cell.initial_state({37}), x, body).second, tokens);
  }
};

#if defined(__linux__)
/// Whether `check` holds in a forked child. One that hangs is ended.
bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int fatal : {SIGABRT, SIGSEGV}) signal(fatal, SIG_DFL);  // or Catch2 would report from here too
    alarm(120);
    try {
      _exit(check() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
#endif

/// Runs two parts, of which the caller's cannot end before another thread has run `on_helper`.
void meet_a_helper(sg::detail::Team& team, const std::function<void()>& on_helper) {
  std::atomic<bool> has_met{false};
  sg::detail::Threads{&team, 0, 2}.split(2, 1, 1e9, [&](sg::detail::Range, int seat) {
    while (seat == 0 && !has_met) std::this_thread::yield();
    if (seat == 0) return;
    has_met = true;
    on_helper();
  });
  team.rest();
}

std::vector<double> trained_values(int threads, bool splits_all) {
  const ThreadedModel m;
  const auto step = sg::compile([&](Ids ids, Flags live) { return m(ids, live); },
                                {.threads = threads, .debug = {.split_all = splits_all}});
  sg::Adam adam(m.params, {.lazy = true});
  adam.set_threads(threads);
  for (int i = 0; i < 3; ++i) {
    step.backward(m.ids, m.live);
    sg::clip_grad_norm(m.params, 0.01);
    adam.step();
  }
  return all_values(m.params);
}

/// The number before some words of a profile.
double figure_before(const std::string& profile, const std::string& words) {
  const std::size_t end = profile.find(words);
  REQUIRE(end != std::string::npos);
  return std::stod(profile.substr(profile.rfind(' ', end - 1)));
}

}  // namespace

TEST_CASE("training gives the same bits on any number of threads", "[threads]") {
  const std::vector<double> one = trained_values(1, false);
  for (const int threads : {2, 3, 64}) CHECK((trained_values(threads, false) == one));
  const LentThreads lent(4);
  for (const int threads : {2, 7, 64}) CHECK((trained_values(threads, true) == one));
}

TEST_CASE("large layouts, gradients and optimizer steps give the same bits on any number of threads", "[threads]") {
  const LentThreads lent(3);
  const Ints ids = random_tensor<int>({101000}, 1, 0, 9000);
  const Bools live = random_mask(ids.shape(), 2, 0.05);
  const auto train = [&](int threads, bool lazy) {
    const sg::Parameters<float> params(1);
    const sg::Embedding embed(params / "embed", 9000, 37);
    const sg::Linear layer(params / "layer", 37, 21);
    const auto loss = [&](Ids in, Flags on) {
      return sg::mean(sg::square(layer(sg::tanh(embed(sg::masked(in, on))))));
    };
    const auto step = sg::compile(loss, {.threads = threads});
    sg::Adam adam(params, {.lazy = lazy});
    adam.set_threads(threads);
    step.accumulate(ids, live);
    const double norm = sg::clip_grad_norm(params, 0.01);
    adam.step();
    std::vector<double> all = all_values(params);
    all.push_back(norm);
    return all;
  };
  for (const bool lazy : {false, true}) CHECK((train(7, lazy) == train(1, lazy)));
}

TEST_CASE("a small weight's gradient over many rows is the sum of its terms", "[threads]") {
  const sg::Parameters<double> params(1);
  const sg::Linear layer(params, 19, 35);
  const Doubles x = random_tensor({2100, 19}, 1);
  const Doubles cotangent = random_tensor({2100, 35}, 2);
  std::vector<double> weight(std::size_t{35} * 19);
  std::vector<double> bias(35);
  for (Index row = 0; row < 2100; ++row) {
    for (Index out = 0; out < 35; ++out) {
      bias[out] += 2 * cotangent(row, out);
      for (Index in = 0; in < 19; ++in) weight[out * 19 + in] += 2 * cotangent(row, out) * x(row, in);
    }
  }
  for (const int threads : {1, 64}) {
    const auto step = sg::compile([&](Real in, Real g) { return sg::sum(layer(in) * g); },
                                  {.threads = threads, .debug = {.split_all = true}});
    for (int call = 0; call < 2; ++call) step.backward(x, cotangent);
    check_close(*params.at("weight").grad(), weight);
    check_close(*params.at("bias").grad(), bias);
    params.clear_grads();
  }
}

TEST_CASE("an error on any thread reaches the caller, and leaves the gradients alone", "[threads]") {
  const LentThreads lent(3);
  const ThreadedModel m;
  const auto step =
      sg::compile([&](Ids ids, Flags live) { return m(ids, live); }, {.threads = 7, .debug = {.split_all = true}});
  Ints bad = m.ids;
  bad(36, 8) = 50;
  CHECK_THROWS_WITH(step.backward(bad, Bools::ones({37, 9})), mentions("id 50 is outside"));
  for (const auto& parameter : m.params.list()) CHECK(!parameter.grad());
  CHECK(std::isfinite(step.backward(m.ids, m.live).item()));
}

TEST_CASE("a recurrent layer's barriers do not grow with its steps", "[threads]") {
  const sg::Parameters<float> params(1);
  const sg::Lstm lstm(params, 32, 64);
  const auto step =
      sg::compile([&](Float x) { return sg::mean(lstm(x).outputs); }, {.threads = 2, .debug = {.profile = true}});
  for (const Index steps : {4, 16}) {
    step.backward(Floats::ones({128, steps, 32}));
    CHECK(figure_before(step.profile(), " barriers") <= 16);
    CHECK(figure_before(step.profile(), " ms, which is an estimate") > 0);
  }
}

TEST_CASE("a user's executor gets the helpers' tasks, and need not run them", "[threads]") {
  struct Hoarder : sg::Executor {
    int workers() const override { return 3; }
    void submit(sg::HelperTask task) override { tasks.emplace_back(std::move(task)); }
    std::vector<std::function<void()>> tasks;
  };
  const std::vector<double> one = trained_values(1, false);
  const auto hoarder = std::make_shared<Hoarder>();
  const LentThreads lent(hoarder);
  CHECK((trained_values(4, false) == one));
  CHECK(!hoarder->tasks.empty());
  for (const auto& task : hoarder->tasks) task();  // after their function has gone

  const auto queue = std::make_shared<QueueExecutor>(3);
  sg::set_executor(queue);
  sg::compile([](Float x) { return sg::tanh(x); }, {.threads = 4})(Floats::ones({8, 8}));
  CHECK(queue->submitted == 0);
  CHECK((trained_values(4, false) == one));
  CHECK(queue->submitted > 0);
}

TEST_CASE("several threads may run inference on one model at once", "[threads]") {
  const ThreadedModel m;
  const auto run = sg::compile([&](Ids ids, Flags live) { return m(ids, live); }, {.threads = 2});
  std::array<float, 4> results{};
  std::vector<std::thread> callers;
  while (callers.size() < results.size()) {
    callers.emplace_back([&, &result = results[callers.size()]] {
      for (int i = 0; i < 3; ++i) result = run(m.ids, m.live).item();
    });
  }
  for (std::thread& caller : callers) caller.join();
  check_close(results, std::vector<double>(4, run(m.ids, m.live).item()), 0);
}

TEST_CASE("a helper flushes denormals, and its exception reaches the caller", "[threads]") {
  const LentThreads lent(1);
  sg::detail::Team team(2);
  const auto report = [] {
    const volatile float small = 1e-30F;
    throw sg::Error(small * 1e-10F == 0 ? "flushed" : "kept");
  };
  CHECK_THROWS_WITH(meet_a_helper(team, report), "flushed");
  std::atomic<Index> covered{0};
  sg::detail::Threads{&team, 0, 2}.split(101, 8, 1e9, [&](sg::detail::Range range, int) { covered += range.size(); });
  CHECK(covered == 101);
}

TEST_CASE("no more threads run than were asked for or lent, and each item is done once", "[threads]") {
  for (const int workers : {0, 1, 3}) {
    const LentThreads lent(workers);
    for (const int threads : {2, 3, 64}) {
      CAPTURE(threads, workers);
      sg::detail::Team team(threads);
      std::mutex mutex;
      std::set<int> seats;
      std::vector<int> visits(1000);
      const auto visit = [&](sg::detail::Range range, int seat) {
        for (Index i = range.begin; i < range.end; ++i) ++visits[i];
        const std::scoped_lock lock(mutex);
        seats.insert(seat);
      };
      for (int job = 0; job < 50; ++job)
        sg::detail::Threads{&team, 0, threads}.split(std::ssize(visits), 3, 1e9, visit, sg::detail::Cut::uneven);
      CHECK(*seats.rbegin() < std::min(threads, workers + 1));
      CHECK(std::count(visits.begin(), visits.end(), 50) == 1000);
    }
  }
}

TEST_CASE("the critical path follows nested forks", "[threads]") {
  sg::detail::TaskTimes times;
  const auto nothing = [](Index, int) {};
  times.start();
  times.fork(2, [&](Index, int) {
    for (int i = 0; i < 3; ++i) times.fork(2, nothing);
  });
  times.stop();
  CHECK(times.barriers() == 7);
  // The barriers dwarf the tasks. Two jobs meet three times each, and then the caller meets them.
  CHECK(std::lround(times.critical_path(1, 1e3) / 1e3) == 7);
  CHECK(std::lround(times.critical_path(4, 1e3) / 1e3) == 4);
  check_close(std::array{times.critical_path(1, 0)}, {times.work()});
}

#if defined(__linux__)
// ThreadSanitizer cannot follow a fork, so this has a tag of its own.
TEST_CASE("a forked child can use and destroy a function and an optimizer", "[fork]") {
  const sg::Parameters<float> params(1);
  const sg::Linear layer(params, 256, 256);
  const Floats x = random_tensor<float>({64, 256}, 1);
  std::optional step = sg::compile([&](Float in) { return sg::mean(layer(in)); }, {.threads = 2});
  std::optional<sg::Adam> adam(params);
  adam->set_threads(2);
  step->backward(x);
  adam->step();
  const Floats loss = (*step)(x);

  const auto destroy = [&] { return step.reset(), adam.reset(), true; };
  const auto running = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  CHECK(holds_in_child(destroy));
  CHECK(holds_in_child([&] {
    const auto before = running();
    const int shared_workers = std::min(2, sg::detail::allowed_cores()) - 1;
    return step->backward(x) == loss && adam->step() && running() == before + shared_workers && destroy();
  }));
  CHECK((*step)(x) == loss);
}
#endif

TEST_CASE("the default thread count follows a control group's quota, in both versions", "[threads]") {
  const ScratchFolder mount;
  mount.write("cpu.max", "max 100000\n");
  mount.write("jobs/cpu.max", "250000 100000\n");
  mount.write("jobs/mine/cpu.max", "800000 100000\n");
  mount.write("cpu,cpuacct/old/cpu.cfs_quota_us", "150000\n");
  mount.write("cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
  CHECK(sg::detail::cgroup_quota(mount.path().string(), "0::/jobs/mine\n") == 2.5);
  CHECK(sg::detail::cgroup_quota(mount.path().string(), "5:memory:/jobs\n4:cpu,cpuacct:/old\n") == 1.5);
  CHECK(sg::detail::cgroup_quota(mount.path().string(), "4:cpuacct,cpu:/old\n") == 1.5);
  CHECK(sg::detail::cgroup_quota(mount.path().string(), "4:cpuset:/old\n0::/old\n") == kInfinity);
  CHECK(sg::detail::cgroup_quota(mount.path().string(), "0::/\n") == kInfinity);
}

TEST_CASE("the way a batch is split does not change its gradient", "[accumulate]") {
  const sg::Parameters<double> params(1);
  const sg::Linear always(params / "always", 2, 2);
  const sg::Linear sometimes(params / "sometimes", 2, 2);
  const auto step = sg::compile([&](Real x, Flags live, Flags gate) {
    const Real y = sg::gated(gate, always(sg::masked(x, live)), sometimes);
    return 2 * sg::mse_loss(y, x) + sg::l1_loss(y, x);
  });
  const Doubles x = random_tensor({3, 4, 2}, 1);
  const Bools gate({3}, {false, true, false});
  step.backward(x, mask_from({"1111", "0100", "1010"}), gate);
  const auto whole = take_gradients(params);
  for (const Bools& part :
       {mask_from({"1111", "0000", "1000"}), Bools::zeros({3, 4}), mask_from({"0000", "0100", "0010"})})
    step.accumulate(x, part, gate);
  CHECK_THROWS_WITH(step.backward(x, Bools::ones({3, 4}), gate), mentions("middle of a batch"));
  check_close(take_gradients(params), whole);

  const auto w = params.add("w", Doubles::scalar(0));
  const auto summed = sg::compile([&](Real in) { return sg::sum(w * in); });
  CHECK_THROWS_WITH(summed.accumulate(x), mentions("Give one"));
  summed.accumulate({.weight = 3}, 1);
  summed.accumulate({.weight = 1}, 5);
  sg::Sgd(params, {.learning_rate = 1}).step();
  CHECK(w.value().item() == -2);
}
