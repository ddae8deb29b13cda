#pragma once

// Files of one format that were given to the reader of another.

#include <array>

#include "skipgrad/tensor/error.hpp"

namespace skipgrad::detail {

/// Throws, with the mend, if `bytes` are those of a format that is known by its start.
inline void refuse_known_format(const std::string& where, std::string_view bytes) {
  constexpr std::string_view kZip = "PK\3\4";
  constexpr std::string_view kOldTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  // An archive's first entry, and the pickled number that starts the older format, lie within these.
  const std::string_view start = bytes.substr(0, 512);
  const auto has = [&](std::string_view text) { return start.find(text) != std::string_view::npos; };
  if ((start.starts_with(kZip) && has("data.pkl")) || (start.starts_with('\x80') && has(kOldTorchMagic))) {
    fail(where, {"it was written by torch.save, whose pickles only Python reads. Convert it there:\n"
                 "  import torch, safetensors.torch\n"
                 "  safetensors.torch.save_file({name: value.contiguous().clone() for name, value in "
                 "torch.load(path, map_location=\"cpu\", weights_only=True).items()}, \"model.safetensors\")\n"
                 "If the file holds more than a state_dict, pick that out of what torch.load returns."});
  }
  if (start.starts_with(kZip) && has(".npy")) fail(where, {"it is a .npz archive. Read it with load_npz."});
  constexpr std::array<std::pair<std::string_view, const char*>, 5> kOthers{{
      {"\x93NUMPY", "it is a .npy file. Read it with load_npy."},
      {"version https://git-lfs", "it is a Git LFS pointer, not the file itself. Fetch that with git lfs pull."},
      {"\x1f\x8b\x08", "it is compressed with gzip. Unpack it first."},
      {"\x89HDF", "it is an HDF5 file, which is not read. Save its arrays as safetensors or .npz."},
      {"GGUF", "it is a GGUF file, which is not read. Use the model's safetensors file."},
  }};
  for (const auto& [magic, message] : kOthers) {
    if (start.starts_with(magic)) fail(where, {message});
  }
}

}  // namespace skipgrad::detail
