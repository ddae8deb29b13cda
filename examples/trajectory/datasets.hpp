#pragma once

#include "trajectory/readers/reader.hpp"
#include "trajectory/simulation.hpp"
#include "trajectory/train.hpp"

namespace example::trajectory {

inline Dataset simulated_crowd(std::uint64_t seed) {
  Dataset data{"simulated", {}, {}, {Crowd(seed, 1).record("simulated crowd", 600)}};
  data.add_for_training(Crowd(seed, 0).record("simulated crowd", 3000));
  return data;
}

inline constexpr std::array kEthUcyScenes{"eth", "hotel", "univ", "zara1", "zara2"};

/// One data set for each scene held out, or for all five.
inline std::vector<Dataset> eth_ucy(const fs::path& folder, const std::string& held_out, const ReadOptions& options) {
  // The last two files belong to no test scene, so they always train.
  constexpr std::array<std::pair<const char*, std::string_view>, 8> kFiles{{{"biwi_eth.txt", "eth"},
                                                                            {"biwi_hotel.txt", "hotel"},
                                                                            {"students001.txt", "univ"},
                                                                            {"students003.txt", "univ"},
                                                                            {"crowds_zara01.txt", "zara1"},
                                                                            {"crowds_zara02.txt", "zara2"},
                                                                            {"crowds_zara03.txt", ""},
                                                                            {"uni_examples.txt", ""}}};
  std::vector<fs::path> paths;
  paths.reserve(kFiles.size());
  for (const auto& [file, scene] : kFiles) paths.push_back(folder / file);
  const std::vector<Recording> recordings = read_recordings(paths, options);
  std::vector<Dataset> folds;
  for (const std::string_view scene : kEthUcyScenes) {
    if (held_out != "all" && held_out != scene) continue;
    Dataset& fold = folds.emplace_back();
    fold.name = scene;
    for (std::size_t i = 0; i < kFiles.size(); ++i) {
      if (kFiles[i].second == scene) {
        fold.test.push_back(recordings[i]);
      } else {
        fold.add_for_training(recordings[i]);
      }
    }
  }
  return folds;
}

}  // namespace example::trajectory
