#pragma once

// Writes attributes as text: `{axis=1 parts=[%3, %4]}`. It leaves out each field that holds only zeros, which are 0,
// false, an enum's first word, the mask `all`, and whatever is empty.

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "skipgrad/detail/ir/graph.hpp"

namespace skipgrad::detail {

/// The shorter of two forms that reads back as the same number.
inline std::string exactly(double number) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.15g", number);
  if (std::strtod(digits.data(), nullptr) != number) std::snprintf(digits.data(), digits.size(), "%.17g", number);
  return digits.data();
}

inline std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') out += '\\';
    out += letter == '\n' ? 'n' : letter;
  }
  return out + '"';
}

/// Takes the first word off some that have commas or spaces between them.
inline std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find_first_of(", "));
  words.remove_prefix(std::min(words.size(), words.find_first_not_of(", ", word.size())));
  return word;
}

inline std::string_view word_at(std::string_view words, Index position) {
  for (; position > 0; --position) take_word(words);
  return take_word(words);
}

class AttributeWriter : public AttributeVisitor {
 public:
  explicit AttributeWriter(const Graph& graph) : graph_(graph) {}
  virtual ~AttributeWriter() = default;

  /// The text of some attributes, which is empty if they hold only zeros.
  std::string write(Callback<void(AttributeVisitor&)> show) {
    text_.clear();
    nonzeros_ = 0;
    show(*this);
    return nonzeros_ > 0 ? text_ : std::string();
  }

  std::string write(const Op& op) {
    return write([&](AttributeVisitor& /*this*/) { write_attributes(op); });
  }

  std::string name_of(Value value) {
    if (value.id == kNone.id) return "none";
    return value.id == kAll.id ? "all" : join({"%", number_of(value)});
  }

  void begin_record(std::string_view names) override {
    text_ += '{';
    records_.push_back({names, text_.size(), nonzeros_});
  }

  void next_field() override {
    end_field();
    text_ += text_.back() == '{' ? "" : " ";
    text_ += take_word(records_.back().names);
    text_ += '=';
  }

  void end_record() override {
    end_field();
    records_.pop_back();
    text_ += '}';
  }

  void begin_list() override { text_ += '['; }

  bool next_item(bool is_held) override {
    if (is_held && text_.back() != '[') text_ += ", ";
    put(is_held ? "" : "]", is_held);
    return is_held;
  }

  bool has_value(bool is_held) override {
    put("", is_held);
    return is_held;
  }

  Index word(Index position, std::string_view names) override {
    put(word_at(names, position), position != 0);
    return position;
  }

  Index number(Index held) override {
    put(join({held}), held != 0);
    return held;
  }

  void visit(double& real) override { put(exactly(real), real != 0 || std::signbit(real)); }
  void visit(std::string& text) override { put(in_quotes(text), !text.empty()); }
  void visit(const char*& text) override { put(in_quotes(text ? text : ""), text != nullptr); }
  void visit(Shape& shape) override { put(to_string(shape), shape.rank() > 0); }
  void visit(Value& value) override { put(value ? name_of(value) : "", static_cast<bool>(value)); }
  void visit(Mask& mask) override { put(name_of({mask.id}), mask != kAll); }
  void visit(SlotId& slot) override { put(join({"@", slot.index, in_quotes(graph_.slot(slot).name)}), true); }
  void visit(Numbers& numbers) override { put(text_of(numbers), true); }

  void visit(Op& op) override {
    put(op.kind->name, true);
    const std::size_t end = text_.size();
    const Index before = nonzeros_;
    write_attributes(op);
    if (nonzeros_ == before) text_.resize(end);
  }

 protected:
  // To compare ops, a value's id and a hash of a constant will do. The printer gives more.
  virtual Id number_of(Value value) { return value.id; }
  virtual std::string text_of(const Numbers& numbers) { return join({"hash ", mix(0, numbers.bytes)}); }

 private:
  struct Record {
    std::string_view names;  // of the fields that are still to come
    std::size_t field_start;
    Index nonzeros;  // before that field
  };

  void put(std::string_view text, bool is_nonzero) {
    text_ += text;
    nonzeros_ += is_nonzero ? 1 : 0;
  }

  void end_field() {
    Record& record = records_.back();
    if (record.nonzeros == nonzeros_) text_.resize(record.field_start);
    record.field_start = text_.size();
    record.nonzeros = nonzeros_;
  }

  void write_attributes(const Op& op) {
    if (op.kind->visit_attributes) op.kind->visit_attributes(op.attributes, *this);
  }

  const Graph& graph_;
  std::string text_;
  List<Record> records_;  // that are open
  Index nonzeros_ = 0;    // written so far
};

/// All the attributes of an op. Two ops of one kind are equal if these are.
inline std::string describe(const Op& op, const Graph& graph) { return AttributeWriter(graph).write(op); }

}  // namespace skipgrad::detail
