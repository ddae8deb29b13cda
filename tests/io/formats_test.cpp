#include <skipgrad/io.hpp>

#include "support/fuzz.hpp"

#if defined(SKIPGRAD_TESTS_NPZ)
#include <skipgrad/npz.hpp>
#endif

namespace {

using namespace std::string_literals;

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

std::string npy_bytes(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
}

}  // namespace

TEST_CASE("F16, BF16, F64 and I64 entries load", "[formats]") {
  const ScratchFolder folder;
  const auto path = folder.write(
      "file",
      safetensors_bytes("{" + entry("f64", "F64", "", "0,8") + "," + entry("i64", "I64", "1", "8,16") + "," +
                            entry("f16", "F16", "3", "16,22") + "," + entry("bf16", "BF16", "1", "22,24") + "}  ",
                        "\0\0\0\0\0\0\xF8\x3F\0\0\0\0\1\0\0\0\0\xC1\1\0\0\x7C\x20\x40"s));
  check_close(sg::load_tensor<float>(path, "f64"), {1.5});
  check_close(sg::load_tensor<double>(path, "i64"), {0x1p32});
  check_close(sg::load_tensor<float>(path, "f16"), {-2.5, 0x1p-24, kInfinity}, 0);
  check_close(sg::load_tensor<float>(path, "bf16"), {2.5});
  CHECK_THROWS_WITH(sg::load_tensor<int>(path, "i64"), mentions("does not fit int"));
  CHECK_THROWS_WITH(sg::load_tensor<int>(path, "f64"), mentions("cannot be loaded as int"));
}

TEST_CASE("a safetensors file that breaks a rule is refused by name", "[formats]") {
  const auto refused = [](const std::string& entries, const std::string& cause) {
    CHECK_THROWS_WITH(sg::detail::SafetensorsFile("file", safetensors_bytes("{" + entries + "}", "12345678")),
                      mentions(cause));
  };
  const std::string whole = entry("a", "F32", "2", "0,8");
  refused(whole + "," + whole, "\"a\" is repeated");
  refused(whole + "," + entry("b", "F32", "1", "4,8"), "overlaps");
  refused(entry("a", "F32", "1", "4,8"), "gap");
  refused(entry("a", "F32", "1", "0,4"), "trailing bytes");
  refused(entry("a", "F32", "3", "0,12"), "truncated");
  refused(entry("a", "F32", "2", "-8,0"), "negative");
  refused(entry("a", "F32", "2", "0,99999999999999999999999"), "oversized");
  refused(entry("a", "F32", "4294967296,4294967296", "0,8"), "oversized");
  refused(entry("a", "F32", "3", "0,8"), "not the size of F32[3]");

  refused(whole + R"(,"__metadata__":{"step":1})", "\"step\" is not a string");
  refused(R"("a":)" + std::string(100000, '['), "nested too deeply");
}

TEST_CASE("an entry of a type that is not read spoils that entry alone", "[formats]") {
  const ScratchFolder folder;
  const std::string header =
      entry("w", "I32", "1", "0,4") + "," + entry("a", "F4", "4", "4,6") + "," + entry("b", "F8_E4M3", "2", "6,8");
  const auto path = folder.write("file", safetensors_bytes("{" + header + "}", "\7\0\0\0abcd"s));
  const sg::Parameters<float> params;
  params.add("w", Floats::zeros({1}));
  sg::load_weights(path, params, {.ignore = {"a", "b"}});
  check_close(all_values(params), {7});
  CHECK_THROWS_WITH(sg::load_tensor<float>(path, "a"), mentions("it is F4"));
}

TEST_CASE("tied weights load under one name or both, and are saved under both", "[formats]") {
  const ScratchFolder folder;
  const auto loaded = [&](const std::string& header, const std::string& data, const sg::WeightOptions& options = {}) {
    const sg::Parameters<float> params;
    const sg::Embedding embed(params / "embed", 2, 1);
    sg::load_weights(folder.write("file", safetensors_bytes("{" + header + "}", data)), params, options);
    sg::save_weights(folder / "saved", params, options);
    return all_values(params);
  };
  const std::string head = entry("head.weight", "I8", "2,1", "0,2");
  const std::string both = head + "," + entry("embed.weight", "I8", "2,1", "2,4");
  const sg::WeightOptions tied{.tied = {{"embed.weight", "head.weight"}}};
  check_close(loaded(both, "\1\2\1\2"), {1, 2});
  check_close(loaded(head + R"(,"__metadata__":{"embed.weight":"head.weight"})", "\3\4"), {3, 4});
  check_close(loaded(head, "\5\6", tied), {5, 6});
  check_close(loaded(head, "\5\6", {.tied = {{"embed", "head"}}}), {5, 6});
  for (const char* name : {"embed.weight", "head.weight"})
    check_close(sg::load_tensor<float>(folder / "saved", name), {5, 6});
  CHECK_THROWS_WITH(loaded(both, "\1\2\1\3"), mentions("unexpected"));
  CHECK_THROWS_WITH(loaded(both, "\1\2\1\3", tied), mentions("not tied"));
}

TEST_CASE("a missing num_batches_tracked is fine", "[formats]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params;
  const sg::BatchNorm norm(params / "norm", 2);
  sg::save_weights(folder / "file", params, {.ignore = {"norm.num_batches_tracked"}});
  CHECK_NOTHROW(sg::load_weights(folder / "file", params));
}

#if defined(SKIPGRAD_TESTS_NPZ)
TEST_CASE(".npz files round-trip, and damage is refused", "[formats]") {
  const ScratchFolder folder;
  const Floats x = random_tensor<float>({3, 2}, 1);
  for (const bool compressed : {false, true}) {
    sg::save_npz(folder / "a.npz", {{"x", x}, {"live", Bools::ones({3})}}, compressed);
    CHECK(sg::npz_names(folder / "a.npz") == std::vector<std::string>{"live", "x"});
    CHECK(sg::load_npz<float>(folder / "a.npz", "x") == x);
    CHECK_THROWS_WITH(sg::load_npz<float>(folder / "a.npz", "y"), mentions("\"y\""));
    CHECK(fuzz<sg::Error>(read_file(folder / "a.npz"), [&](const std::string& bytes) {
            const Floats loaded = sg::load_npz<float>(folder.write("b.npz", bytes), "x");
            CHECK(loaded == x);
          }) > 0);
  }
}
#endif

TEST_CASE(".npy files round-trip, and load in either byte and axis order", "[formats]") {
  const ScratchFolder folder;
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 4}}) {
    sg::save_npy(folder / "x.npy", random_tensor(shape, 1));
    CHECK(sg::load_npy<double>(folder / "x.npy") == random_tensor(shape, 1));
    CHECK((std::filesystem::file_size(folder / "x.npy") - shape.size() * 8) % 64 == 0);
  }
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }\n";
  CHECK(sg::load_npy<int>(folder.write("y.npy", npy_bytes(header, "\0\1\0\2\0\3\1\0"s))) ==
        Ints({2, 2}, {1, 3, 2, 256}));
  CHECK_THROWS_WITH(sg::load_npy<int>(folder.write("y.npy", npy_bytes(header, "12"))), mentions("truncated"));
  CHECK_THROWS_WITH(
      sg::load_npy<int>(folder.write("y.npy", npy_bytes("{'descr': '|O', 'fortran_order': False, 'shape': ()}", ""))),
      mentions("|O"));
}

TEST_CASE("both readers either read a damaged file or refuse it", "[formats][fuzz]") {
  const int checkpoints =
      fuzz<sg::Error>(read_file(FIXTURES "/checkpoint_v1.safetensors"), [](const std::string& bytes) {
        const sg::detail::SafetensorsFile file("file", bytes);
        for (const auto& entry : file.tensors) sg::detail::read_one_tensor<float>(file, entry.first);
      });
  const int arrays = fuzz<sg::Error>(
      npy_bytes("{'descr': '<i2', 'fortran_order': True, 'shape': (2, 3), }\n", "123456789012"),
      [](const std::string& bytes) { sg::detail::read_npy<int>(sg::detail::MemoryInput("file", bytes)); });
  CHECK((checkpoints > 0 && arrays > 0));
}

TEST_CASE("weights can be saved as BF16", "[io][precision]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params;
  params.add("w", Floats({5}, {1 + 0x1p-8F, 1 + 0x3p-8F, -3.14159F, HUGE_VALF, NAN}));
  params.add_state("count", Ints({1}, {1001}));
  sg::save_weights(folder / "w", params, {.bf16 = true});
  CHECK_THAT(read_file(folder / "w"), mentions("BF16"));
  check_close(sg::load_tensor<float>(folder / "w", "w"), {1, 1 + 0x1p-6, -3.140625, kInfinity, kNan}, 0);
  CHECK(sg::load_tensor<int>(folder / "w", "count").item() == 1001);
}
