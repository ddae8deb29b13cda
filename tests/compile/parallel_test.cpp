#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <mutex>
#include <set>
#include <thread>

#include "skipgrad/runtime/thread_pool.hpp"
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

#if !defined(_WIN32)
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

/// Runs a job that cannot end unless a worker takes part.
void meet_a_worker(sg::detail::ThreadPool& pool) {
  std::atomic<bool> worker_ran{false};
  pool.split(2, 1, 1e9, [&](sg::detail::Range, int part) {
    while (part == 0 && !worker_ran) std::this_thread::yield();
    worker_ran = true;
  });
  pool.rest();
}

}  // namespace

TEST_CASE("training gives the same bits on any number of threads", "[threads]") {
  const auto train = [](int threads) {
    const ThreadedModel m;
    const auto step = sg::compile([&](Ids ids, Flags live) { return m(ids, live); }, {.threads = threads});
    sg::Adam adam(m.params);
    adam.set_threads(threads);
    for (int i = 0; i < 3; ++i) {
      step.backward(m.ids, m.live);
      adam.step();
    }
    return all_values(m.params);
  };
  const std::vector<double> one = train(1);
  for (const int threads : {2, 3, 5, 64}) CHECK((train(threads) == one));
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

TEST_CASE("a worker flushes denormals, and its exception reaches the caller", "[threads]") {
  sg::detail::ThreadPool pool(2, /*cores=*/2);
  std::atomic<bool> worker_ran{false};
  const auto job = [&](sg::detail::Range, int part) {
    while (part == 0 && !worker_ran) std::this_thread::yield();  // so that the caller cannot take the other part
    if (part == 0) return;
    worker_ran = true;
    const volatile float small = 1e-30F;
    throw sg::Error(small * 1e-10F == 0 ? "flushed" : "kept");
  };
  CHECK_THROWS_WITH(pool.split(2, 1, 1e9, job), "flushed");
  std::atomic<Index> covered{0};
  pool.split(101, 8, 1e9, [&](sg::detail::Range range, int) { covered += range.size(); });
  CHECK(covered == 101);
}

TEST_CASE("no more threads run than there are cores, and each item is done once", "[threads]") {
  for (const int threads : {2, 3, 7, 64}) {
    for (const int cores : {1, 2, 3}) {
      CAPTURE(threads, cores);
      sg::detail::ThreadPool pool(threads, cores);
      std::mutex mutex;
      std::set<std::thread::id> runners;
      std::set<int> parts;
      std::vector<int> visits(1000);
      for (int job = 0; job < 50; ++job) {
        pool.split(std::ssize(visits), 3, 1e9, [&](sg::detail::Range range, int part) {
          for (Index i = range.begin; i < range.end; ++i) ++visits[i];
          const std::scoped_lock lock(mutex);
          runners.insert(std::this_thread::get_id());
          parts.insert(part);
        });
      }
      CHECK(std::ssize(runners) <= cores);
      CHECK(std::ssize(parts) == (threads == 64 ? cores : threads));
      CHECK(std::count(visits.begin(), visits.end(), 50) == 1000);
    }
  }
}

#if !defined(_WIN32)
// ThreadSanitizer cannot follow a fork, so these have a tag of their own.
TEST_CASE("a forked child gets workers of its own, and the parent keeps its own", "[fork]") {
  std::optional<sg::detail::ThreadPool> pool(std::in_place, 3, /*cores=*/3);
  meet_a_worker(*pool);
  const auto destroy = [&] { return pool.reset(), true; };
  CHECK(holds_in_child(destroy));
  CHECK(holds_in_child([&] {
    meet_a_worker(*pool);
    return destroy();
  }));
  meet_a_worker(*pool);
}
#endif

#if defined(__linux__)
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
    const int workers_each = std::min(2, sg::detail::allowed_cores()) - 1;
    return step->backward(x) == loss && adam->step() && running() == before + workers_each + workers_each && destroy();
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
