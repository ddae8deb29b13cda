#pragma once

// Logs scalars for TensorBoard. This header needs protozero; the CMake target is skipgrad::tensorboard.

#include <chrono>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "skipgrad/io/tfrecord.hpp"

namespace skipgrad {
namespace detail {

/// The numbers of the fields in TensorBoard's event.proto and summary.proto.
namespace event_field {
inline constexpr protozero::pbf_tag_type kWallTime = 1;  // of an Event
inline constexpr protozero::pbf_tag_type kStep = 2;
inline constexpr protozero::pbf_tag_type kFileVersion = 3;
inline constexpr protozero::pbf_tag_type kSummary = 5;
inline constexpr protozero::pbf_tag_type kValue = 1;  // of a Summary
inline constexpr protozero::pbf_tag_type kTag = 1;    // of a Summary.Value
inline constexpr protozero::pbf_tag_type kSimpleValue = 2;
}  // namespace event_field

/// False for a stray or missing continuation byte, an overlong form, a surrogate, and a code point above U+10FFFF.
inline bool is_utf8(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  for (std::size_t at = 0; at < text.size();) {
    const unsigned char lead = byte(at++);
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) continue;
    if (length == 1 || length > 4 || length - 1 > text.size() - at) return false;
    char32_t code = lead & (0x7FU >> length);
    for (const std::size_t end = at + length - 1; at < end; ++at) {
      if (std::countl_one(byte(at)) != 1) return false;
      code = code << 6U | (byte(at) & 0x3FU);
    }
    const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (code < kLeastOfLength[length] || code > 0x10FFFF || is_surrogate) return false;
  }
  return true;
}

inline std::int64_t microseconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

/// An Event that holds only the present time. A message's other fields may be appended to it.
inline std::string new_event() {
  std::string event;
  protozero::pbf_writer(event).add_double(event_field::kWallTime, static_cast<double>(microseconds_since_1970()) / 1e6);
  return event;
}

inline std::string version_event() {
  std::string bytes = new_event();
  protozero::pbf_writer(bytes).add_string(event_field::kFileVersion, "brain.Event:2");
  return bytes;
}

inline std::string scalar_event(std::string_view tag, float number, Index step) {
  std::string bytes = new_event();
  {  // A nested writer fills in its length as it is destroyed.
    protozero::pbf_writer event(bytes);
    event.add_int64(event_field::kStep, step);
    protozero::pbf_writer summary(event, event_field::kSummary);
    protozero::pbf_writer value(summary, event_field::kValue);
    value.add_string(event_field::kTag, tag.data(), tag.size());
    value.add_float(event_field::kSimpleValue, number);
  }
  return bytes;
}

/// A new file of records, in a folder that is made if need be.
class EventFile {
 public:
  explicit EventFile(const Path& folder) {
    if (folder.empty()) fail("SummaryWriter", {"the folder's name is empty. For the current folder, give \".\"."});
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail_on_file(folder, "be made a folder for TensorBoard's files", error);
    // TensorBoard reads the files that have "tfevents" in their names, in the order of those names.
    for (std::int64_t time = microseconds_since_1970(); file_ < 0; ++time) {
      path_ = folder / join({"events.out.tfevents.", time, ".skipgrad"});
      file_ = platform::create_new(path_, /*is_private=*/false);
      if (file_ < 0 && errno != EEXIST) fail_on_file(path_, "be written");
    }
  }
  EventFile(EventFile&& other) noexcept { swap(other); }
  EventFile& operator=(EventFile other) noexcept {
    swap(other);
    return *this;
  }
  ~EventFile() {
    if (file_ >= 0) platform::close(file_);
  }

  const Path& path() const { return path_; }

  /// A reader stops at a torn record. So what a failed write leaves over goes out first at the next one.
  void write(std::string_view event) {
    if (file_ < 0) fail("SummaryWriter", {"it has been moved from."});
    append_record(unwritten_, event);
    while (!unwritten_.empty()) {
      const Index count = platform::write_some(file_, unwritten_);
      if (count < 0 && errno != EINTR) fail_on_file(path_, "be written");
      unwritten_.erase(0, static_cast<std::size_t>(std::max<Index>(count, 0)));
    }
  }

 private:
  void swap(EventFile& other) noexcept {
    path_.swap(other.path_);
    std::swap(file_, other.file_);
    unwritten_.swap(other.unwritten_);
  }

  Path path_;
  int file_ = -1;
  std::string unwritten_;
};

}  // namespace detail

/// Writes scalars to an event file for TensorBoard, as PyTorch's `SummaryWriter` does. It can be moved but not copied,
/// and one thread at a time may use it.
class SummaryWriter {
 public:
  /// Makes `folder` if it is missing, and starts a new file in it. No existing file is changed.
  explicit SummaryWriter(const std::filesystem::path& folder) : file_(folder) { file_.write(detail::version_event()); }

  /// Adds a point to the curve named `tag`, which must be UTF-8 and not empty. The value is stored as a float, NaN and
  /// infinities too. It is in the file when the call returns. If writing fails the call throws, and the next call
  /// writes this point too.
  void add_scalar(std::string_view tag, double value, Index step) {
    if (tag.empty()) detail::fail("add_scalar", {"the tag is empty. Give the curve a name, such as \"loss\"."});
    if (!detail::is_utf8(tag)) detail::fail("add_scalar", {"the tag is not valid UTF-8, which TensorBoard needs."});
    file_.write(detail::scalar_event(tag, static_cast<float>(value), step));
  }

  /// The event file.
  const std::filesystem::path& path() const { return file_.path(); }

 private:
  detail::EventFile file_;
};

}  // namespace skipgrad
