#pragma once

// Reads what ir/attribute_writer.hpp has written, with constants in full.

#include <cstdlib>

#include "skipgrad/detail/ir/text_format.hpp"

namespace skipgrad::detail {

/// All that a text may name but cannot hold.
struct Vocabulary {
  struct Entry {
    const Kind* kind;
    Op (*read)(AttributeVisitor&);
  };

  List<Entry> kinds{};
  List<const MixedPrecision*> precisions{};
  List<SlotPtr> slots{};  // in the order of Graph::slots. Any more that the text names are made anew, with zeros.
  List<Owner> code{};

  template <class... K>
  void add_kinds() {
    (kinds.push_back({&kKind<K>, read_op<K>}), ...);
  }

 private:
  template <class K>
  static Op read_op([[maybe_unused]] AttributeVisitor& reader) {
    K op{};
    if constexpr (!std::is_empty_v<K>) K::visit_attributes(op, reader);
    return op;
  }
};

class AttributeReader final : public AttributeVisitor {
 public:
  AttributeReader(const std::string& text, const Vocabulary& vocabulary)
      : text_(text), rest_(text), vocabulary_(vocabulary) {}

  [[noreturn]] void refuse(std::initializer_list<MessagePart> what) const {
    fail("read_graph", {"in line ", 1 + std::count(text_.data(), rest_.data(), '\n'), ", ", join(what), "."});
  }

  bool is_at_end() {
    skip_space();
    return rest_.empty();
  }

  /// Takes `token` if it comes next.
  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse({in_quotes(token), " is missing"});
  }

  /// It is empty if none comes next.
  std::string_view next_name() {
    skip_space();
    return rest_.substr(0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_"));
  }

  DType read_dtype() {
    for (std::size_t i = 0; i < kDTypes.size(); ++i) {
      if (take(kDTypes[i].name)) return static_cast<DType>(i);
    }
    refuse({"a type is missing"});
  }

  /// Reads something that the text must have, or a record, which it may leave out.
  template <class T>
  T read() {
    T item{};
    visit_attribute(present(), item);
    return item;
  }

  AttributeVisitor& present() {
    is_absent_ = false;
    return *this;
  }

  /// The highest value that the text has named so far.
  Id highest() const { return highest_; }

  void begin_record(std::string_view names) override { records_.push_back({names, is_absent_ || !take("{")}); }

  void next_field() override {
    const std::string_view name = take_word(records_.back().names);
    is_absent_ = records_.back().is_absent || !take(join({name, "="}));
  }

  void end_record() override {
    if (!records_.back().is_absent) expect("}");
    records_.pop_back();
  }

  void begin_list() override {
    is_list_absent_ = is_absent_;
    if (!is_absent_) expect("[");
  }

  bool next_item(bool /*is_held*/) override {
    if (std::exchange(is_list_absent_, false)) return false;
    is_absent_ = false;
    take(",");
    return !take("]");
  }

  bool has_value(bool /*is_held*/) override { return !is_absent_; }

  Index word(Index /*position*/, std::string_view names) override {
    if (is_absent_) return 0;
    const std::string_view name = next_name();
    for (Index position = 0; !names.empty(); ++position) {
      if (take_word(names) == name && take(name)) return position;
    }
    refuse({in_quotes(name), " is not known here"});
  }

  Index number(Index /*held*/) override {
    if (is_absent_) return 0;
    char* end = nullptr;
    const Index found = std::strtoll(rest_.data(), &end, 10);
    skip_number(end);
    return found;
  }

  void visit(double& real) override {
    real = 0;
    if (is_absent_) return;
    char* end = nullptr;
    real = std::strtod(rest_.data(), &end);
    skip_number(end);
  }

  void visit(std::string& text) override {
    text.clear();
    if (is_absent_) return;
    expect("\"");
    for (char letter = next_letter(); letter != '"'; letter = next_letter()) {
      const bool is_escaped = letter == '\\';
      if (is_escaped) letter = next_letter();
      text += is_escaped && letter == 'n' ? '\n' : letter;
    }
  }

  void visit(const char*& text) override { text = is_absent_ ? nullptr : copy_to_graph(read<std::string>()); }

  void visit(Shape& shape) override {
    shape = {};
    for (begin_list(); next_item(false);) shape.push_back(number(0));
  }

  void visit(Value& value) override { value = is_absent_ ? Value{} : read_value(); }
  void visit(Mask& mask) override { mask = is_absent_ ? kAll : Mask{read_value().id}; }

  void visit(SlotId& slot) override {
    expect("@");
    slot.index = read<Id>();
    if (slot.index < 0 || slot.index > std::ssize(text_)) refuse({"there is no slot ", slot.index});
    List<SlotPtr>& slots = graph().slots;
    while (std::ssize(slots) <= slot.index) slots.push_back(share(new Slot));
    const auto name = read<std::string>();
    if (slot.index >= std::ssize(vocabulary_.slots)) slots[slot.index]->name = name;
    if (slots[slot.index]->name != name) refuse({"slot ", slot.index, " is not ", in_quotes(name)});
  }

  void visit(Numbers& numbers) override {
    numbers = {read_dtype()};
    for (expect("("); !take(")"); take(",")) {
      with_element(numbers.dtype, [&]<class T>(T) {
        const auto entry = static_cast<T>(read<double>());
        numbers.bytes.append(reinterpret_cast<const char*>(&entry), sizeof(T));
      });
    }
  }

  void visit(Op& op) override {
    const std::string_view name = next_name();
    for (const Vocabulary::Entry& entry : vocabulary_.kinds) {
      if (entry.kind->name != name) continue;
      expect(name);
      op = entry.read(present());
      return;
    }
    refuse({"the kind ", in_quotes(name), " is not known. List it in primitives/kinds.hpp"});
  }

 private:
  struct Record {
    std::string_view names;  // of the fields that are still to come
    bool is_absent;
  };

  void skip_space() {
    while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\n' || rest_[0] == '#'))
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.size(), rest_.find('\n')) : 1);
  }

  void skip_number(const char* end) {
    if (end == rest_.data()) refuse({"a number is missing"});
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
  }

  char next_letter() {
    if (rest_.empty()) refuse({"a closing quote is missing"});
    const char letter = rest_[0];
    rest_.remove_prefix(1);
    return letter;
  }

  Value read_value() {
    if (take("none")) return value_of(kNone);
    if (take("all")) return value_of(kAll);
    expect("%");
    const auto number = read<Index>();
    if (number < kFirstPrinted || number > std::ssize(text_)) refuse({"there is no value %", number});
    const auto id = static_cast<Id>(number);
    highest_ = std::max(highest_, id);
    return {id};
  }

  const std::string& text_;
  std::string_view rest_;
  const Vocabulary& vocabulary_;
  List<Record> records_;    // that are open
  bool is_absent_ = false;  // the text leaves out the field that is being visited, so that holds zeros
  bool is_list_absent_ = false;
  Id highest_ = kAll.id;
};

}  // namespace skipgrad::detail
