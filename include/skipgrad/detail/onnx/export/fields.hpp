#pragma once

// Reads the attributes of any op by their names, so that exporting needs no header of the primitives.

#include <map>

#include "skipgrad/detail/ir/graph.hpp"

namespace skipgrad::detail::onnx {

/// A nested attribute has a path, as in "sliding.windows.down.stride". Lists and optionals are left out.
class Fields final : AttributeVisitor {
 public:
  explicit Fields(const Op& op) {
    if (op.kind->visit_attributes) op.kind->visit_attributes(op.attributes, *this);
  }

  Index integer(const std::string& path) const { return integers_.at(path); }
  int axis(const std::string& path) const { return static_cast<int>(integer(path)); }
  bool flag(const std::string& path) const { return integer(path) != 0; }
  double setting() const { return reals_.at("setting"); }
  const Shape& shape(const std::string& path) const { return *shapes_.at(path); }
  const std::string& entries() const { return *entries_; }

 private:
  struct Record {
    std::string_view names;  // of the fields to come
    std::string_view current{};
  };

  std::string path() const {
    std::string text;
    for (const Record& record : records_) text += join({text.empty() ? "" : ".", record.current});
    return text;
  }

  void begin_record(std::string_view names) override { records_.push_back({names}); }
  void end_record() override { records_.pop_back(); }

  void next_field() override {
    Record& record = records_.back();
    record.current = record.names.substr(0, record.names.find(','));
    record.names.remove_prefix(std::min(record.names.size(), record.current.size() + 2));
  }

  void begin_list() override {}
  bool next_item(bool /*is_held*/) override { return false; }
  bool has_value(bool /*is_held*/) override { return false; }
  Index word(Index position, std::string_view /*names*/) override { return number(position); }
  Index number(Index held) override { return integers_[path()] = held; }
  void visit(double& held) override { reals_[path()] = held; }
  void visit(Shape& held) override { shapes_[path()] = &held; }
  void visit(SlotId& held) override { integers_[path()] = held.index; }
  void visit(Numbers& held) override { entries_ = &held.bytes; }
  void visit(std::string& /*held*/) override {}
  void visit(const char*& /*held*/) override {}
  void visit(Value& /*held*/) override {}
  void visit(Mask& /*held*/) override {}
  void visit(Op& /*held*/) override {}

  List<Record> records_;
  std::map<std::string, Index> integers_;
  std::map<std::string, double> reals_;
  std::map<std::string, const Shape*> shapes_;
  const std::string* entries_ = nullptr;
};

}  // namespace skipgrad::detail::onnx
