#pragma once

// A checkpoint is a safetensors file of the weights, with the rest of a run under names that start with "skipgrad.".

#include <charconv>

#include "skipgrad/io/weights.hpp"
#include "skipgrad/train/optimizer.hpp"

namespace skipgrad {
namespace detail {

inline std::string optimizer_key(std::size_t index) { return join({"skipgrad.optimizer.", index}); }

inline std::string tracked_key(std::size_t index, const View& view, const Tracked& tracked, const char* part) {
  if (!view.covers(*tracked.slot))
    fail("checkpoint", {"an optimizer steps \"", tracked.slot->name, "\", which is not among the parameters given."});
  return join({optimizer_key(index), ".", view.name_of(*tracked.slot), ".", part});
}

/// A parameter has its moments once it has been stepped.
inline std::array<const char*, 3> stored_moments(const Optimizer& optimizer, const Tracked& tracked) {
  return tracked.steps > 0 ? OptimizerAccess::moment_names(optimizer, tracked) : std::array<const char*, 3>{};
}

inline void save_checkpoint(const Path& path, const View& view, const std::vector<const Optimizer*>& optimizers,
                            Metadata metadata) {
  for (const auto& entry : metadata) {
    if (entry.first.starts_with(kReservedPrefix))
      fail("save", {"the metadata key \"", entry.first, "\" has a reserved prefix."});
  }
  EncodedTensors tensors = encode_slots(view, {}, true);
  metadata[kVersionKey] = std::to_string(kFormatVersion);
  metadata["skipgrad.seed"] = std::to_string(view.store->draws->seed);
  metadata["skipgrad.draws"] = std::to_string(view.store->draws->calls);
  metadata["skipgrad.optimizers"] = std::to_string(optimizers.size());
  for (std::size_t i = 0; i < optimizers.size(); ++i) {
    const OptimizerState& state = OptimizerAccess::state(*optimizers[i]);
    metadata[optimizer_key(i) + ".kind"] = OptimizerAccess::kind(*optimizers[i]);
    metadata[optimizer_key(i) + ".steps"] = std::to_string(state.steps);
    metadata[optimizer_key(i) + ".skipped_steps"] = std::to_string(state.skipped_steps);
    add_entry(tensors, optimizer_key(i) + ".learning_rates",
              encode(DType::f64, {std::ssize(state.learning_rates)}, state.learning_rates.begin()));
    for (const Tracked& tracked : state.tracked) {
      add_entry(tensors, tracked_key(i, view, tracked, "step"),
                {find_encoding(&Encoding::name, "I64"), {}, as_text(&tracked.steps, sizeof(Index))});
      if (state.learning_rates.size() > 1)
        metadata[tracked_key(i, view, tracked, "group")] = std::to_string(tracked.group);
      const auto names = stored_moments(*optimizers[i], tracked);
      for (std::size_t m = 0; m < names.size(); ++m) {
        if (names[m])
          add_entry(tensors, tracked_key(i, view, tracked, names[m]),
                    encode(tracked.slot->dtype, tracked.slot->shape, tracked.moments[m].data()));
      }
    }
  }
  SafetensorsWriter(tensors).write(path, std::move(metadata));
}

inline const std::string& required(const SafetensorsFile& file, const std::string& key) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) fail(file.name(), {"the metadata \"", key, "\" is missing."});
  return found->second;
}

inline std::uint64_t required_count(const SafetensorsFile& file, const std::string& key,
                                    std::uint64_t most = std::uint64_t{1} << 62U) {
  const std::string& text = required(file, key);
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count > most)
    fail(file.name(), {"the metadata \"", key, "\" is not a count."});
  return count;
}

/// The stored rates, each for the group that now holds its parameters: groups may have been added in another order.
inline List<double> rates_by_parameters(const SafetensorsFile& file, std::size_t index, const View& view,
                                        const OptimizerState& now, const List<double>& stored) {
  List<double> rates = stored;
  List<const Tracked*> set_by(rates.size(), nullptr);
  for (const Tracked& tracked : now.tracked) {
    const std::string key = tracked_key(index, view, tracked, "group");
    if (!file.metadata.contains(key)) {  // it names no groups, so only the rates themselves can show another order
      const bool is_reordered = std::is_permutation(stored.begin(), stored.end(), now.learning_rates.begin());
      return is_reordered ? now.learning_rates : stored;
    }
    const double rate = stored[required_count(file, key, stored.size() - 1)];
    const Tracked* other = std::exchange(set_by[tracked.group], &tracked);
    if (other && rate != rates[tracked.group]) {
      fail(file.name(), {"\"", other->slot->name, "\" and \"", tracked.slot->name,
                         "\" are in one group here, but have different learning rates in the file. ",
                         "Add the groups that it was saved with."});
    }
    rates[tracked.group] = rate;
  }
  return rates;
}

/// Returns the stored state without its moments. Those are staged for the optimizer's own, whose memory they reuse.
inline OptimizerState read_optimizer(const SafetensorsFile& file, Loading& loading, std::size_t index, const View& view,
                                     const Optimizer& optimizer) {
  const std::string key = optimizer_key(index);
  if (required(file, key + ".kind") != OptimizerAccess::kind(optimizer)) {
    fail(file.name(), {"optimizer ", index, " is ", required(file, key + ".kind"), " in the file, but ",
                       OptimizerAccess::kind(optimizer), " here."});
  }
  OptimizerState& now = OptimizerAccess::state(optimizer);
  const Index groups = std::ssize(now.learning_rates);
  const Bytes rates = loading.read(key + ".learning_rates", DType::f64, {groups});
  OptimizerState state{static_cast<Index>(required_count(file, key + ".steps")),
                       static_cast<Index>(required_count(file, key + ".skipped_steps")),
                       {rates.as<double>(), rates.as<double>() + groups}};
  for (const double rate : state.learning_rates) require_range("a stored learning rate", rate, 0, kUnbounded);
  state.learning_rates = rates_by_parameters(file, index, view, now, state.learning_rates);
  for (Tracked& tracked : now.tracked) {
    const std::string step_key = tracked_key(index, view, tracked, "step");
    const double steps = *loading.read(step_key, DType::f64, {}).as<double>();
    if (!(steps >= 0 && steps < 0x1p53)) fail(file.where(step_key), {steps, " is not a count."});
    state.tracked.push_back({tracked.slot, tracked.group, static_cast<Index>(steps)});
    const auto names = stored_moments(optimizer, state.tracked.back());
    for (std::size_t m = 0; m < names.size(); ++m) {
      if (names[m])
        loading.stage(tracked.moments[m], tracked_key(index, view, tracked, names[m]), tracked.slot->dtype,
                      tracked.slot->shape);
    }
  }
  return state;
}

/// Gives the optimizer the state from `read_optimizer`, with the moments that have been loaded since.
inline void restore_optimizer(Optimizer& optimizer, OptimizerState state) {
  OptimizerState& now = OptimizerAccess::state(optimizer);
  for (std::size_t i = 0; i < state.tracked.size(); ++i) {
    const auto names = stored_moments(optimizer, state.tracked[i]);
    for (std::size_t m = 0; m < names.size(); ++m) {
      if (names[m]) state.tracked[i].moments[m] = std::move(now.tracked[i].moments[m]);
    }
  }
  now = std::move(state);
}

inline Metadata user_metadata(const SafetensorsFile& file) {
  Metadata metadata = file.metadata;
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(kReservedPrefix); });
  return metadata;
}

inline Metadata read_user_metadata(const SafetensorsFile& file) {
  check_version(file);
  file.check_header();
  return user_metadata(file);
}

inline Metadata load_checkpoint(const SafetensorsFile& file, const View& view,
                                const std::vector<Optimizer*>& optimizers) {
  const bool is_checkpoint = check_version(file);
  const std::uint64_t stored = is_checkpoint ? required_count(file, "skipgrad.optimizers") : 0;
  if (!optimizers.empty() && stored != optimizers.size())
    fail(file.name(), {"it holds ", stored, " optimizers, but ", optimizers.size(), " were given."});
  Draws& draws = *view.store->draws;
  const std::uint64_t seed = is_checkpoint ? required_count(file, "skipgrad.seed", -1) : draws.seed;
  const std::uint64_t calls = is_checkpoint ? required_count(file, "skipgrad.draws") : draws.calls.load();
  Loading loading(file);
  loading.stage_slots(view, {}, is_checkpoint);
  List<OptimizerState> states;
  states.reserve(optimizers.size());
  for (const Optimizer* optimizer : optimizers)
    states.push_back(read_optimizer(file, loading, states.size(), view, *optimizer));
  if (optimizers.empty()) loading.skip("skipgrad.optimizer");
  Metadata metadata = user_metadata(file);

  loading.commit();
  for (std::size_t i = 0; i < states.size(); ++i) restore_optimizer(*optimizers[i], std::move(states[i]));
  for (const SlotPtr& slot : view.store->slots) {
    if (view.covers(*slot)) slot->gradient.clear();
  }
  if (view.prefix.empty()) {  // a part of a model does not set the whole's
    draws.seed = seed;
    draws.calls = calls;
  }
  return metadata;
}

}  // namespace detail

/// Saves parameters, states, the position in the random numbers, and any optimizers and Metadata that follow.
/// Gradients are not saved, so call it after a step.
template <class T, class... Extras>
void save(const std::filesystem::path& path, const Parameters<T>& parameters, const Extras&... extras) {
  static_assert(((std::derived_from<Extras, Optimizer> || std::same_as<Extras, Metadata>)&&...),
                "skipgrad: after the parameters, save takes optimizers and Metadata");
  std::vector<const Optimizer*> optimizers;
  Metadata metadata;
  [[maybe_unused]] const auto add = [&]<class Extra>(const Extra& extra) {
    if constexpr (std::same_as<Extra, Metadata>) {
      metadata.insert(extra.begin(), extra.end());
    } else {
      optimizers.push_back(&extra);
    }
  };
  (add(extras), ...);
  detail::save_checkpoint(path, detail::Access::view(parameters), optimizers, std::move(metadata));
}

/// Checks the whole file before it changes anything, and then reads it into place. Give the optimizers in the order in
/// which they were saved, or none. Returns the user's metadata.
template <class T, std::derived_from<Optimizer>... Optimizers>
Metadata load(const std::filesystem::path& path, const Parameters<T>& parameters, Optimizers&... optimizers) {
  return detail::load_checkpoint(detail::SafetensorsFile(path), detail::Access::view(parameters), {&optimizers...});
}

/// The metadata alone, which may be needed to build the model. It checks the header, and does not see damage to
/// tensors.
inline Metadata load_metadata(const std::filesystem::path& path) {
  return detail::read_user_metadata(detail::SafetensorsFile(path));
}

}  // namespace skipgrad
