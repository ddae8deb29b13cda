#pragma once

#include "common/support.hpp"

namespace example::stochastic_depth {

struct Images {
  Index height = 0;
  Index width = 0;
  std::vector<unsigned char> pixels;  // [count, height, width]
  std::vector<unsigned char> labels;

  Index count() const { return std::ssize(labels); }
};

inline constexpr Index kClasses = 10;

/// An IDX file of bytes with `rank` axes, gzipped or not. Memory grows with the data read, whatever the header claims.
inline std::pair<sg::Shape, std::vector<unsigned char>> read_idx(const fs::path& path, int rank) {
  const std::string bytes = read_file(path);
  const Index start = 4 + 4 * rank;
  if (std::ssize(bytes) < start) reject(path, 0, "is truncated: it is shorter than an IDX header");
  const std::vector<unsigned char> header(bytes.begin(), bytes.begin() + start);
  if (header[0] != 0 || header[1] != 0 || header[2] != 8 || header[3] != rank) {
    reject(path, 0,
           format("is not an IDX file of %s: it should start with the bytes 0 0 8 %d", rank == 1 ? "labels" : "images",
                  rank));
  }
  sg::Shape shape;
  double size = 1;
  for (const unsigned char* at = &header[4]; shape.rank() < rank; at += 4) {
    shape.push_back(Index{at[0]} << 24 | at[1] << 16 | at[2] << 8 | at[3]);
    size *= static_cast<double>(shape[-1]);
  }
  if (size == 0 || size > kLargestFile)
    reject(path, 0, "has a header that claims the impossible shape " + to_string(shape));
  std::vector<unsigned char> data(bytes.begin() + start, bytes.end());
  if (std::ssize(data) < shape.size())
    reject(path, 0,
           format("is truncated: its header promises %" PRId64 " bytes, but it has %zu", shape.size(), data.size()));
  if (std::ssize(data) > shape.size()) reject(path, 0, "has more data than its header promises");
  return {shape, std::move(data)};
}

/// `part` is "train" or "t10k".
inline Images read_images(const fs::path& folder, const std::string& part) {
  const auto find = [&](const std::string& name) {
    return fs::exists(folder / name) ? folder / name : folder / (name + ".gz");
  };
  const fs::path label_file = find(part + "-labels-idx1-ubyte");
  auto [shape, pixels] = read_idx(find(part + "-images-idx3-ubyte"), 3);
  Images images{shape[1], shape[2], std::move(pixels), read_idx(label_file, 1).second};
  if (images.count() != shape[0])
    reject(label_file, 0, format("has %" PRId64 " labels for %" PRId64 " images", images.count(), shape[0]));
  const int largest = std::ranges::max(images.labels);
  if (largest >= kClasses)
    reject(label_file, 0, format("has the label %d, but classes go from 0 to %" PRId64, largest, kClasses - 1));
  return images;
}

/// Noisy stripes, in five directions and two widths.
inline Images generate_images(Index count, sg::Random random) {
  constexpr Index kSide = 16;
  Images images{kSide, kSide, {}, {}};
  for (Index i = 0; i < count; ++i) {
    const Index label = random.below(kClasses);
    const double angle = (static_cast<double>(label % 5) + random.uniform(-0.3, 0.3)) * std::numbers::pi / 5;
    const double frequency = (label < 5 ? 0.8 : 1.4) * random.uniform(0.85, 1.15);
    const double phase = random.uniform(0, 2 * std::numbers::pi);
    images.labels.push_back(label);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const double wave = std::sin(frequency * (x * std::cos(angle) + y * std::sin(angle)) + phase);
        images.pixels.push_back(
            static_cast<unsigned char>(std::clamp(128 + 40 * wave + 45 * random.normal(), 0.0, 255.0)));
      }
    }
  }
  return images;
}

}  // namespace example::stochastic_depth
