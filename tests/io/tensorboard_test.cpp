// Event files, read back field by field.

#if __has_include(<protozero/pbf_reader.hpp>)
#include <protozero/pbf_reader.hpp>
#include <skipgrad/tensorboard.hpp>

#include "support/support.hpp"

#if defined(__linux__)
#include <sys/resource.h>

#include <csignal>
#endif

namespace tensorboard {

struct Event {
  double time = 0;
  Index step = 0;
  std::string version;
  std::string tag;
  float value = 0;
};

/// The numbers are those of TensorBoard's event.proto and summary.proto.
Event parse_event(const std::string& bytes) {
  Event event;
  for (protozero::pbf_reader fields(bytes); fields.next();) {
    if (fields.tag() == 1) {
      event.time = fields.get_double();
    } else if (fields.tag() == 2) {
      event.step = fields.get_int64();
    } else if (fields.tag() == 3) {
      event.version = fields.get_string();
    } else {
      REQUIRE(fields.tag() == 5);
      protozero::pbf_reader summary = fields.get_message();
      REQUIRE(summary.next(1));
      protozero::pbf_reader value = summary.get_message();
      REQUIRE(value.next(1));
      event.tag = value.get_string();
      REQUIRE(value.next(2));
      event.value = value.get_float();
    }
  }
  return event;
}

/// Requires that the file is nothing but whole records.
std::vector<Event> read_events(const std::filesystem::path& path) {
  const std::string file = read_file(path);
  std::string rebuilt;
  std::vector<Event> events;
  while (rebuilt.size() + 12 <= file.size()) {
    const auto length = sg::detail::read_unaligned<std::uint64_t>(file.data() + rebuilt.size());
    const std::string data = file.substr(rebuilt.size() + 12, length);
    sg::detail::append_record(rebuilt, data);
    events.push_back(parse_event(data));
  }
  REQUIRE(rebuilt == file);
  return events;
}

TEST_CASE("a record has the bytes that TensorBoard's own writer gives", "[files][tensorboard]") {
  CHECK(sg::detail::crc32c("123456789") == 0xE3069283U);
  CHECK(sg::detail::crc32c(std::string(32, '\xFF')) == 0x62A8AB43U);  // from RFC 3720
  std::string record;
  sg::detail::append_record(record, "skipgrad");
  CHECK(record == std::string("\x08\x00\x00\x00\x00\x00\x00\x00\xFF\x86\x24\x0Fskipgrad\x74\x22\xB8\xA3", 24));
}

TEST_CASE("each scalar is in the file as soon as it is logged", "[files][tensorboard]") {
  const ScratchFolder folder;
  sg::SummaryWriter writer(folder / "runs/first");
  CHECK_THAT(writer.path().filename().string(), mentions("tfevents"));
  CHECK(read_events(writer.path()).at(0).version == "brain.Event:2");

  const std::vector<std::tuple<std::string, double, Index>> points{
      {"loss", 0.25, 0},
      {"train/\xC3\xA9\xE6\x90\x8D\xF0\x9F\x93\x89", -3, Index{1} << 40},
      {std::string(300, 'x'), 0, -1},
      {"loss", kNan, 1},
      {"loss", kInfinity, 2},
      {"loss", -kInfinity, 3}};
  for (const auto& [tag, value, step] : points) {
    writer.add_scalar(tag, value, step);
    const Event last = read_events(writer.path()).back();
    CHECK((last.tag == tag && last.step == step));
    CHECK((last.value == value || (std::isnan(last.value) && std::isnan(value))));
    CHECK(std::abs(last.time - static_cast<double>(std::time(nullptr))) < 600);
  }
  writer.add_scalar("loss", -1e300, 4);
  CHECK(read_events(writer.path()).back().value == -kInfinity);
  CHECK(read_events(writer.path()).size() == points.size() + 2);
}

TEST_CASE("each writer has a file of its own, and keeps it when moved", "[files][tensorboard]") {
  const ScratchFolder folder;
  std::vector<sg::SummaryWriter> writers;
  for (int i = 0; i < 5; ++i) writers.emplace_back(folder.path()).add_scalar("loss", i, 0);
  writers.erase(writers.begin());
  for (sg::SummaryWriter& writer : writers) writer.add_scalar("loss", 9, 1);
  for (int i = 0; i < 4; ++i) {
    const std::vector<Event> events = read_events(writers[i].path());
    CHECK((events.size() == 3 && events[1].value == i + 1));
  }
  CHECK(std::ranges::is_sorted(writers, {}, &sg::SummaryWriter::path));
  const sg::SummaryWriter taken = std::move(writers[0]);
  CHECK_THROWS_WITH(writers[0].add_scalar("loss", 0, 0), mentions("moved from"));
}

TEST_CASE("a bad tag or folder is an error, and writes nothing", "[files][tensorboard]") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(sg::SummaryWriter(""), mentions("name is empty"));
  CHECK_THROWS_WITH(sg::SummaryWriter(folder.write("file", "precious")), mentions("file: cannot be made a folder"));
  CHECK(read_file(folder / "file") == "precious");

  sg::SummaryWriter writer(folder.path());
  CHECK_THROWS_WITH(writer.add_scalar("", 1, 0), mentions("tag is empty"));
  for (const char* tag : {"caf\xE9", "\x80", "\xC3(", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
                          "\xF8\x88\x80\x80\x80", "\xFF"}) {
    CHECK_THROWS_WITH(writer.add_scalar(tag, 1, 0), mentions("UTF-8"));
  }
  CHECK(read_events(writer.path()).size() == 1);
}

#if defined(__linux__)
TEST_CASE("a log is whole again once a full disk has room", "[files][tensorboard]") {
  const ScratchFolder folder;
  sg::SummaryWriter writer(folder.path());
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit tight{std::filesystem::file_size(writer.path()) + 10, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  std::string message;
  setrlimit(RLIMIT_FSIZE, &tight);
  try {
    writer.add_scalar("loss", 1, 0);
  } catch (const sg::Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  CHECK_THAT(message, mentions("cannot be written"));

  writer.add_scalar("loss", 2, 1);
  const std::vector<Event> events = read_events(writer.path());
  CHECK((events.size() == 3 && events[1].value == 1 && events[2].value == 2));
}
#endif

}  // namespace tensorboard
#endif
