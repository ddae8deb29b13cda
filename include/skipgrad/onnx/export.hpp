#pragma once

// Writes a compiled function as an ONNX file.

#include "skipgrad/detail/onnx/export/dynamic_axes.hpp"
#include "skipgrad/skipgrad.hpp"
#include "skipgrad/tensor/platform/files.hpp"

namespace skipgrad {

/// The names in an exported file. Give one for each tensor, in order, or none.
struct OnnxNames {
  std::vector<std::string> inputs{};   ///< by default "input_0" and so on
  std::vector<std::string> outputs{};  ///< by default "output_0" and so on
};

namespace detail::onnx {

inline List<Name> given_or_numbered(const std::vector<std::string>& given, std::size_t count, const char* side) {
  if (!given.empty() && given.size() != count)
    fail("export_onnx", {"the function has ", count, " ", side, "s, but there are ", given.size(), " names for them."});
  List<Name> names(given.begin(), given.end());
  while (names.size() < count) names.push_back(join({side, "_", names.size()}));
  return names;
}

inline PortNames port_names(const OnnxNames& given, const TraceRequest& example, const Graph& graph) {
  if (graph.results.empty()) fail("export_onnx", {"the function returns nothing."});
  const auto is_tensor = [](const TraceRequest::Leaf& leaf) { return !leaf.is_length; };
  const List<Name> inputs = given_or_numbered(
      given.inputs, std::count_if(example.arguments.begin(), example.arguments.end(), is_tensor), "input");
  PortNames names{{}, given_or_numbered(given.outputs, graph.results.size(), "output")};

  std::set<Name> taken;
  for (const SlotPtr& slot : graph.slots) taken.insert({slot->name, slot->name + ".next"});
  for (const List<Name>& side : {inputs, names.outputs}) {
    for (const Name& name : side) {
      if (name.empty() || name.starts_with('/') || !taken.insert(name).second)
        fail("export_onnx",
             {"\"", name, "\" is empty, starts with a slash, or is the name of something else. Give another."});
    }
  }
  const Name* next = inputs.begin();
  for (const TraceRequest::Leaf& leaf : example.arguments) names.inputs.push_back(leaf.is_length ? "" : *next++);
  return names;
}

inline void export_function(const Path& path, const TraceRequest& example, const OnnxNames& given) {
  const std::shared_ptr<const Graph> graph = trace_for_export(example);
  const PortNames names = port_names(given, example, *graph);
  const AxisSearch search(example, names, *graph);
  Translator translator(*graph, names, &search.sizes);
  const std::string bytes = serialize({kExportedOpset, search.notes, std::move(translator.result())});
  Replacement file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace detail::onnx

/// Writes the forward pass of a compiled function, in evaluation mode and full precision, with its parameters as they
/// are now. Only the shapes of the arguments count. Their axes become dynamic where the function allows. A State that
/// it updates is an input under its own name, and an output with ".next" after that.
template <class F, class... Arguments>
void export_onnx(const std::filesystem::path& path, const Function<F>& function, const OnnxNames& names,
                 const Arguments&... arguments) {
  detail::onnx::export_function(path, detail::Access::trace_request(function, arguments...), names);
}

}  // namespace skipgrad
