// Damage is noticed, and a file of another format is named.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

#if defined(SKIPGRAD_TESTS_NPZ)
#include <skipgrad/npz.hpp>
#endif

TEST_CASE("no flipped bit hides a second one, in a checkpoint or in weights", "[formats]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params;
  params.add("w", Floats::ones({2}));
  sg::save(folder / "checkpoint", params);
  sg::save_weights(folder / "weights", params);
  for (const char* name : {"checkpoint", "weights"}) {
    std::string bytes = read_file(folder / name);
    bytes[bytes.size() - 2] ^= 16;
    int accepted = 0;
    for (std::size_t bit = 0; bit < 8 * (bytes.size() - 8); ++bit) {
      std::string damaged = bytes;
      damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
      try {
        const sg::detail::SafetensorsFile file(name, damaged);
        sg::detail::Transfers(file).run();
        ++accepted;
      } catch (const sg::Error&) {
      }
    }
    CHECK(accepted == 0);
    CHECK_THROWS_WITH(sg::load_weights(folder.write("damaged", bytes), params), mentions("checksum"));
  }
}

TEST_CASE("any byte but 0 is true", "[formats]") {
  const ScratchFolder folder;
  sg::save_npy(folder / "mask", Bools({2}, {false, true}));
  std::string bytes = read_file(folder / "mask");
  bytes.back() = '\xff';
  check_close(sg::load_npy<float>(folder.write("mask", bytes)), {0, 1});
  CHECK(sg::load_npy<bool>(folder / "mask") == Bools({2}, {false, true}));
}

TEST_CASE("a layer that the model lacks is unexpected, even if it equals one that it has", "[formats]") {
  const ScratchFolder folder;
  const sg::Parameters<float> both;
  for (const char* name : {"first.weight", "second.weight"}) both.add(name, Floats({1, 2}, {1, 2}));
  sg::save_weights(folder / "file", both);
  const sg::Parameters<float> params;
  const sg::Linear first(params / "first", 2, 1, {.bias = false});
  CHECK_THROWS_WITH(sg::load_weights(folder / "file", params), mentions("\"second.weight\": it is unexpected"));
  const sg::Linear tied(first.weight());
  sg::load_weights(folder / "file", params);
  check_close(all_values(params), {1, 2});
}

TEST_CASE("a file of another format is named, with the way to read it", "[formats]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params;
  params.add("w", Floats::ones({2}));
  const auto loading = [&](const std::string& bytes) { sg::load_weights(folder.write("file", bytes), params); };
  const auto conversion = mentions("safetensors.torch.save_file(");
  const std::string zipped = "PK\3\4" + std::string(26, '\0') + "model/data.pkl";
  CHECK_THROWS_WITH(loading(zipped), conversion);
  CHECK_THROWS_WITH(loading("\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."), conversion);
  CHECK_THROWS_WITH(sg::load_npy<float>(folder.write("file", zipped)), conversion);
  CHECK_THROWS_WITH(loading("version https://git-lfs.github.com/spec/v1\n"), mentions("git lfs pull"));
  sg::save_npy(folder / "array", Floats::ones({2}));
  CHECK_THROWS_WITH(loading(read_file(folder / "array")), mentions("load_npy"));
#if defined(SKIPGRAD_TESTS_NPZ)
  CHECK_THROWS_WITH(sg::npz_names(folder.write("empty.npz", "")), mentions("it is empty"));
  CHECK_THROWS_WITH(sg::npz_names(folder / "array"), mentions("load_npy"));
#endif
}
