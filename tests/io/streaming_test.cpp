// Files pass through a small buffer, and only the parts that are needed are read.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

#if defined(SKIPGRAD_TESTS_NPZ)
#include <skipgrad/npz.hpp>
#endif

namespace streaming {

namespace fs = std::filesystem;
using sg::detail::Extent;
using sg::detail::SafetensorsFile;

constexpr Index kEntries = (Index{1} << 20) + 3;  // many blocks, and a tail that is no whole word
constexpr Index kBytes = 4 * kEntries;

Floats ramp(float first, Index size = kEntries) {
  Floats values = Floats::empty({size});
  for (Index i = 0; i < size; ++i) values.data()[i] = first + static_cast<float>(i % 101);  // exact as BF16
  return values;
}

struct Model {
  sg::Parameters<float> params;
  sg::Adam adam{params};

  explicit Model(float first, Index size = kEntries) {
    params.add("large", ramp(first, size));
    params.add("small", ramp(first, 3));
  }

  void step() {
    for (const char* name : {"large", "small"}) params.at(name).set_grad(params.at(name).value());
    adam.step();
  }

  bool holds(float first) const {
    const Floats large = params.at("large").value();
    return large == ramp(first, large.size()) && params.at("small").value() == ramp(first, 3);
  }

  void load_weights(const std::shared_ptr<const SafetensorsFile>& file) const {
    sg::detail::load_weights(file, sg::detail::Access::view(params), {});
  }
};

long long bytes_allocated_by(const std::function<void()>& work) {
  const long long before = allocated_bytes();
  work();
  return allocated_bytes() - before;
}

/// Shows each read to a test, which may count it, change what it got, or throw.
class WatchedFile : public sg::detail::FileInput {
 public:
  using Watch = std::function<void(Extent, char*)>;

  WatchedFile(const fs::path& path, Watch watch) : FileInput(path), watch_(std::move(watch)) {}

  void read(Extent extent, char* to) const override {
    FileInput::read(extent, to);
    watch_(extent, to);
  }

 private:
  Watch watch_;
};

std::shared_ptr<const SafetensorsFile> watched(const fs::path& path, const WatchedFile::Watch& watch) {
  return std::make_shared<const SafetensorsFile>(std::make_unique<WatchedFile>(path, watch));
}

/// The file as another program would write it back, with those keys removed from its metadata.
std::string without(const std::string& bytes, std::initializer_list<const char*> keys) {
  const auto length = static_cast<std::size_t>(sg::detail::read_unaligned<std::uint64_t>(bytes.data()));
  nlohmann::json header = nlohmann::json::parse(bytes.substr(8, length));
  for (const char* key : keys) header["__metadata__"].erase(key);
  std::string text = header.dump();
  text.resize(length, ' ');
  return bytes.substr(0, 8) + text + bytes.substr(8 + length);
}

std::string flipped(std::string bytes, std::size_t at, int bit = 0) {
  bytes[at] = static_cast<char>(bytes[at] ^ (1 << bit));
  return bytes;
}

TEST_CASE("weights are saved and loaded without a second copy", "[streaming]") {
  const ScratchFolder folder;
  const Model saved(1);
  for (const bool bf16 : {false, true}) {
    const Model model(2);
    CHECK(bytes_allocated_by([&] { sg::save_weights(folder / "file", saved.params, {.bf16 = bf16}); }) < kBytes / 8);
    CHECK(bytes_allocated_by([&] { sg::load_weights(folder / "file", model.params); }) < kBytes / 8);
    CHECK(model.holds(1));
    Floats large;
    CHECK(bytes_allocated_by([&] { large = sg::load_tensor<float>(folder / "file", "large"); }) < kBytes + kBytes / 8);
    CHECK((large == ramp(1)));
  }
}

TEST_CASE("resuming allocates only the moments that the optimizer lacks", "[streaming]") {
  const ScratchFolder folder;
  Model saved(1);
  sg::save(folder / "start", saved.params, saved.adam);
  saved.step();
  CHECK(bytes_allocated_by([&] { sg::save(folder / "file", saved.params, saved.adam); }) < kBytes / 8);
  Model model(2);
  const auto resumes_within = [&](const char* name, Index most) {
    CHECK(bytes_allocated_by([&] { sg::load(folder / name, model.params, model.adam); }) < most);
    sg::save(folder / "again", model.params, model.adam);
    CHECK((read_file(folder / "again") == read_file(folder / name)));
    model.step();
  };
  resumes_within("file", 2 * kBytes + kBytes / 8);
  resumes_within("file", kBytes / 8);
  resumes_within("start", kBytes / 8);
  CHECK((model.params.at("large").value() == saved.params.at("large").value()));  // so the old moments were dropped
}

TEST_CASE("arrays are saved without a second copy, and loaded without the rest of their file", "[streaming]") {
  const ScratchFolder folder;
  const Floats large = ramp(1);
  Floats loaded;
  CHECK(bytes_allocated_by([&] { sg::save_npy(folder / "file", large); }) < kBytes / 8);
  CHECK(bytes_allocated_by([&] { loaded = sg::load_npy<float>(folder / "file"); }) < kBytes + kBytes / 8);
  CHECK((loaded == large));
#if defined(SKIPGRAD_TESTS_NPZ)
  const sg::NamedTensors arrays{{"large", large}, {"small", ramp(1, 3)}, {"empty", Floats()}};
  CHECK(bytes_allocated_by([&] { sg::save_npz(folder / "file", arrays); }) < kBytes / 8);
  CHECK(bytes_allocated_by([&] { loaded = sg::load_npz<float>(folder / "file", "small"); }) < kBytes / 8);
  CHECK(loaded == ramp(1, 3));
  CHECK((sg::load_npz<float>(folder / "file", "large") == large));
  CHECK(sg::load_npz<float>(folder / "file", "empty") == Floats());
#endif
}

TEST_CASE("the metadata and one tensor are read without the rest", "[streaming]") {
  const ScratchFolder folder;
  sg::save(folder / "new", Model(1).params, sg::Metadata{{"epoch", "7"}});
  const std::string bytes = read_file(folder / "new");
  folder.write("older", without(bytes, {"skipgrad.header_checksum", "skipgrad.tensor_checksums"}));
  folder.write("foreign", without(bytes, {"skipgrad.checksum"}));
  for (const char* name : {"new", "older", "foreign"}) {
    Index bytes_read = 0;
    const auto file = watched(folder / name, [&](Extent extent, char*) { bytes_read += extent.size; });
    CHECK(sg::detail::read_user_metadata(*file) == sg::Metadata{{"epoch", "7"}});
    CHECK(sg::detail::read_one_tensor<float>(*file, "small") == ramp(1, 3));
    CHECK(bytes_read < 2000);
  }
}

TEST_CASE("no flipped bit changes the metadata or a tensor that is loaded alone", "[streaming]") {
  const ScratchFolder folder;
  sg::save(folder / "file", Model(1, 2).params, sg::Metadata{{"epoch", "7"}});
  for (const fs::path& path : {folder / "file", fs::path(FIXTURES "/checkpoint_v1_checksum.safetensors")}) {
    const std::string good = read_file(path);
    const std::string name = SafetensorsFile(path).tensors.begin()->first;
    const sg::Metadata metadata = sg::load_metadata(path);
    const Floats tensor = sg::load_tensor<float>(path, name);
    int changed = 0;
    for (std::size_t at = 0; at < good.size(); ++at) {
      try {
        const SafetensorsFile file("file", flipped(good, at, static_cast<int>(at % 3)));
        changed += sg::detail::read_user_metadata(file) == metadata ? 0 : 1;
        changed += sg::detail::read_one_tensor<float>(file, name) == tensor ? 0 : 1;
      } catch (const sg::Error&) {
        continue;
      }
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("damage to one tensor spoils that tensor and the whole, until the checksum is removed", "[streaming]") {
  const ScratchFolder folder;
  const Model model(1, 2);
  sg::save_weights(folder / "file", model.params);
  const std::string good = read_file(folder / "file");
  const std::string damaged = flipped(good, good.size() - 2);
  const fs::path path = folder.write("damaged", damaged);
  CHECK_NOTHROW(sg::load_metadata(path));
  CHECK(sg::load_tensor<float>(path, "large") == ramp(1, 2));
  CHECK_THROWS_WITH(sg::load_tensor<float>(path, "small"), mentions("\"small\": it is damaged"));
  CHECK_THROWS_WITH(sg::load_weights(path, model.params, {.ignore = {"small"}}), mentions("checksum"));
  CHECK_NOTHROW(sg::load_tensor<float>(folder.write("edited", without(damaged, {"skipgrad.checksum"})), "small"));
}

TEST_CASE("a fault at the end of a large file changes nothing", "[streaming]") {
  const ScratchFolder folder;
  sg::save_weights(folder / "file", Model(1).params);
  const std::string good = read_file(folder / "file");
  const Model model(2);
  CHECK_THROWS_WITH(sg::load_weights(folder.write("damaged", flipped(good, good.size() - 1)), model.params),
                    mentions("checksum"));
  const sg::Parameters<double> wide;
  wide.add("large", Doubles::ones({kEntries}));
  wide.add("small", Doubles({3}, {1, 1, 1e300}));
  sg::save_weights(folder / "wide", wide);
  CHECK_THROWS_WITH(sg::load_weights(folder / "wide", model.params), mentions("does not fit"));
  CHECK(model.holds(2));
}

TEST_CASE("a file that changes or fails after it was checked", "[streaming]") {
  const ScratchFolder folder;
  const fs::path path = folder / "file";
  sg::save_weights(path, Model(1, 2).params);
  const Model model(2, 2);
  // The first pass makes reads 1 and 2 of the tensors, and the second 3 and 4.
  const auto load_with_fault = [&](int at_read, const std::function<void(char*)>& fault) {
    std::optional<int> reads;
    const auto file = watched(path, [&](Extent, char* bytes) {
      if (reads && ++*reads == at_read) fault(bytes);
    });
    reads = 0;
    model.load_weights(file);
  };
  const auto damage = [](char* bytes) { ++*bytes; };
  const auto fail = [](char*) { sg::detail::fail("disk", {"it is gone."}); };

  SECTION("changes nothing if it is written to between the passes") {
    const auto append = [&](char*) { std::ofstream(path, std::ios::binary | std::ios::app) << "more"; };
    CHECK_THROWS_WITH(load_with_fault(2, append), mentions("was written to"));
    CHECK(model.holds(2));
  }
  SECTION("changes nothing if the second pass fails at once") {
    CHECK_THROWS_WITH(load_with_fault(3, damage), mentions("it changed") && !mentions("old and new"));
    CHECK_THROWS_WITH(load_with_fault(3, fail), mentions("it is gone") && !mentions("old and new"));
    CHECK(model.holds(2));
  }
  SECTION("says so if the model is partly loaded, and lets no unchecked value in") {
    CHECK_THROWS_WITH(load_with_fault(4, damage), mentions("old and new") && mentions("it changed"));
    CHECK_THROWS_WITH(load_with_fault(4, fail), mentions("old and new") && mentions("it is gone"));
    CHECK(model.params.at("small").value() == ramp(2, 3));
  }
#if !defined(_WIN32)  // which renames nothing over an open file
  SECTION("loads as it was if it is saved over") {
    load_with_fault(2, [&](char*) { sg::save_weights(path, Model(3, 2).params); });
    CHECK(model.holds(1));
  }
#endif
}

TEST_CASE("tied tensors are compared to their last block", "[streaming]") {
  const ScratchFolder folder;
  const Model model(1, 50'000);
  const sg::WeightOptions tied{.tied = {{"large", "twin"}}};
  const Model saved(2, 50'000);
  Floats twin = ramp(2, 50'000);
  const auto own_twin = saved.params.add("twin", twin);
  sg::save_weights(folder / "equal", saved.params);
  twin(49'999) += 1;
  own_twin.assign(twin);
  sg::save_weights(folder / "unequal", saved.params);
  CHECK_THROWS_WITH(sg::load_weights(folder / "unequal", model.params, tied), mentions("not tied"));
  sg::load_weights(folder / "equal", model.params, tied);
  CHECK(model.holds(2));
}

}  // namespace streaming
