#pragma once

#include "skipgrad/detail/model/store.hpp"
#include "skipgrad/tensor/place.hpp"

namespace skipgrad::detail {

/// What a layer is called in errors and summaries.
struct LayerName {
  explicit LayerName(const char* its_kind) : kind(its_kind) {}
  SKIPGRAD_NOINLINE LayerName(const char* its_kind, const View& parameters)
      : kind(its_kind), path(parameters.prefix.substr(0, parameters.prefix.rfind('.'))) {}
  /// For a layer that is made of another's weight.
  SKIPGRAD_NOINLINE LayerName(const char* its_kind, const Slot& weight) : kind(its_kind), path(weight.name) {}

  const char* kind;
  std::string path;
};

/// Until the end of the scope, errors name this place, and new nodes remember it. A place in the library's own headers
/// is ignored, so that the user's line stays when one op calls another.
class At {
 public:
  explicit At(Place place);
  At(Place place, const LayerName& layer);
  /// For a pass: the site of the node that it works on.
  explicit At(const Site* site);
  At(const At&) = delete;
  At& operator=(const At&) = delete;
  ~At();

 private:
  void enter(const Site& site);

  const Site* outer_for_errors_ = current_site;
  const Site* outer_for_nodes_;
  Site own_;  // if no graph is open to hold it
};

}  // namespace skipgrad::detail
