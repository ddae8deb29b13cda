// A model that only serves: it draws nothing that is loaded, reads shards, and keeps no float copy.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

namespace serving {
namespace {

constexpr Index kWidth = 256;

struct Model {
  sg::Parameters<float> params;
  sg::Embedding<float> embed{params / "embed", 300, kWidth};
  sg::MultiheadAttention<float> attention{params / "attention", kWidth, 4};
  sg::Parameter<float> turned = params.add_normal("turned", {kWidth, kWidth}, 0.1);

  Float operator()(const Ids& ids) const {
    return sg::linear(sg::matmul(attention(embed(ids)).context, turned), embed.weight());
  }

  auto compiled(sg::Precision precision) const {
    return sg::compile([this](Ids ids) { return (*this)(ids); }, {.threads = 2, .precision = precision});
  }
};

const Ints kIds({1, 3}, {7, 299, 0});

std::string index_of(const sg::Parameters<float>& params) {
  nlohmann::json index{{"metadata", {{"total_size", 1}}}};
  for (const auto& each : params.list())
    index["weight_map"][each.name()] =
        each.name().starts_with("attention") ? "second.safetensors" : "first.safetensors";
  return index.dump(2);
}

}  // namespace

TEST_CASE("initial values are the same whenever they are drawn, and a load that fails keeps them", "[serving]") {
  const ScratchFolder folder;
  const std::vector<double> want = all_values(Model{sg::Parameters<float>(1)}.params);
  const Model other{sg::Parameters<float>(2)};
  other.params.add_normal("unexpected", {1});
  sg::save_weights(folder / "other", other.params);
  const Model model{sg::Parameters<float>(1)};
  CHECK_THROWS(sg::load_weights(folder / "other", model.params));
  CHECK_THROWS(sg::load_weights(folder / "other", model.params, {.lazy = true}));
  model.compiled({})(kIds);
  CHECK(all_values(model.params) == want);
}

TEST_CASE("large slices of a weight give the results and gradients of the plain plan", "[serving]") {
  const Model model{sg::Parameters<float>(1)};
  const auto loss = [&](Ids ids, Flags live) { return sg::mean(sg::square(model(sg::masked(ids, live)))); };
  const auto outcome = [&](sg::Passes passes) {
    const auto step = sg::compile(loss, {.passes = passes});
    step.backward(kIds, mask_from({"101"}));
    std::vector<double> numbers = take_gradients(model.params);
    numbers.push_back(step(kIds, mask_from({"101"})).item());
    return numbers;
  };
  check_close(outcome({}), outcome(sg::Passes::none()), 1e-3);
}

TEST_CASE("a lazy load gives the same results, and never holds the floats", "[serving]") {
  const ScratchFolder folder;
  const bool as_bf16 = GENERATE(false, true);
  const sg::Precision precision = as_bf16 ? sg::Precision::int8() : sg::Precision::bf16_weights();
  const Model eager{sg::Parameters<float>(1)};
  sg::save_weights(folder / "file", eager.params, {.bf16 = as_bf16});
  sg::load_weights(folder / "file", eager.params);

  const Model lazy{sg::Parameters<float>(2)};
  sg::load_weights(folder / "file", lazy.params, {.lazy = true});
  const auto serve = lazy.compiled(precision);
  CHECK(serve(kIds) == eager.compiled(precision)(kIds));
  for (const auto& each : lazy.params.list())
    CHECK(sg::detail::Access::slot(each)->is_in_memory() == (each.rank() == 1));
  CHECK(lazy.compiled({})(kIds) == eager.compiled({})(kIds));
  CHECK(all_values(lazy.params) == all_values(eager.params));

  sg::load_weights(folder / "file", lazy.params, {.lazy = true});
  std::ofstream(folder / "file", std::ios::app) << "more";
  CHECK_THROWS_WITH(serve(kIds), mentions("written to after it had been loaded"));
  CHECK_THROWS_WITH(lazy.turned.value(), mentions("Load it again"));
}

TEST_CASE("a pinned call never reads the file, and dropping keeps what the file can give", "[serving]") {
  const ScratchFolder folder;
  const Model saved{sg::Parameters<float>(1)};
  sg::save_weights(folder / "model.safetensors", saved.params);
  const Model model{sg::Parameters<float>(2)};
  sg::load_weights(folder.path(), model.params, {.lazy = true});
  const auto serve = sg::compile([&](Ids ids, Flags live) { return model(sg::masked(ids, live)); });
  const Bools off = Bools::zeros({1});
  const Bools on = Bools::ones({1});
  Floats y = Floats::zeros({1, 3, 300});
  sg::Pinned pinned = serve.pin(kIds, off);
  pinned({kIds, off}, {y});
  const long before = allocations();
  pinned({kIds, on}, {y});
  CHECK(allocations() == before);
  check_close(y, saved.compiled({})(kIds), 1e-4);

  CHECK(model.turned.value() == saved.turned.value());
  serve(kIds, on);
  CHECK(serve.drop_unpacked_weights() == 4 * kWidth * kWidth);
  CHECK(model.turned.value() == saved.turned.value());
}

TEST_CASE("without its floats a model serves any shape, and refuses all else until it is loaded", "[serving]") {
  const ScratchFolder folder;
  const Model model{sg::Parameters<float>(1)};
  sg::save_weights(folder / "file", model.params);
  const Ints longer({2, 2}, {1, 2, 3, 4});
  const Floats want = model.compiled(sg::Precision::int8())(longer);
  {
    const auto serve = model.compiled(sg::Precision::int8());
    CHECK_THROWS_WITH(serve.drop_unpacked_weights(), mentions("there has been none"));
    serve(kIds);
    CHECK(serve.drop_unpacked_weights() == 4 * kWidth * (300 + 5 * kWidth));
    CHECK(serve.drop_unpacked_weights() == 0);
  }
  const auto serve = model.compiled(sg::Precision::int8());
  CHECK(serve(longer) == want);
  Floats pinned_result = want;
  sg::Pinned pinned = serve.pin(longer);
  for (int i = 0; i < 2; ++i) pinned({longer}, {pinned_result});
  CHECK(pinned_result == want);

  const auto says_why = mentions("was freed by drop_unpacked_weights");
  CHECK_THROWS_WITH(model.turned.value(), says_why);
  CHECK_THROWS_WITH(model.compiled({})(kIds), says_why);
  CHECK_THROWS_WITH(sg::compile([&](Ids ids) { return sg::sum(model(ids)); }).backward(kIds), says_why);
  CHECK_THROWS_WITH(sg::save_weights(folder / "file", model.params), says_why);
  CHECK_THROWS(sg::load_weights(folder / "file", model.params, {.rename = {{"other", "turned"}}}));
  CHECK(serve(longer) == want);

  model.turned.assign(Floats::zeros({kWidth, kWidth}));
  CHECK(serve(longer) == Floats::zeros(want.shape()));
  sg::load_weights(folder / "file", model.params);
  CHECK(all_values(model.params) == all_values(Model{sg::Parameters<float>(1)}.params));
  CHECK(serve(longer) == want);
}

TEST_CASE("shards load by their index, or are refused by name", "[serving]") {
  const ScratchFolder folder;
  const Model saved{sg::Parameters<float>(1)};
  sg::save_weights(folder / "first.safetensors", saved.params, {.ignore = {"attention"}});
  sg::save_weights(folder / "second.safetensors", saved.params, {.ignore = {"embed", "turned"}});
  const std::string index = index_of(saved.params);
  for (const bool lazy : {false, true}) {
    const Model model{sg::Parameters<float>(2)};
    sg::load_weights(folder.write("index.json", (lazy ? "\xEF\xBB\xBF" : "") + index), model.params, {.lazy = lazy});
    CHECK(all_values(model.params) == all_values(saved.params));
  }

  const Model model{sg::Parameters<float>(2)};
  const auto load_with = [&](const std::string& part, const std::string& replacement) {
    std::string text = index;
    sg::load_weights(folder.write("index.json", text.replace(text.find(part), part.size(), replacement)), model.params);
  };
  CHECK_THROWS_WITH(load_with("first", "../first"), mentions("own folder"));
  CHECK_THROWS_WITH(load_with("first", "third"), mentions("third.safetensors"));
  CHECK_THROWS_WITH(load_with("first", "second"), mentions("the index puts it there"));
  CHECK_THROWS_WITH(load_with("weight_map", "map"), mentions("no index of shards"));
  CHECK_THROWS_WITH(load_with("{", ""), mentions("not valid JSON"));
  std::string damaged = read_file(folder / "second.safetensors");
  damaged.back() ^= 1;
  folder.write("second.safetensors", damaged);
  CHECK_THROWS_WITH(load_with("{", "{"), mentions("checksum"));
  sg::save_weights(folder / "second.safetensors", saved.params);
  CHECK_THROWS_WITH(load_with("{", "{"), mentions("in another shard too"));
  CHECK(all_values(model.params) == all_values(Model{sg::Parameters<float>(2)}.params));
}

}  // namespace serving
