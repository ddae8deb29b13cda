#pragma once

// The attributes of an op are plain data. A kind lists them once, and from that list they are compared, printed and
// read:
//
//   struct Flip {
//     int axis;
//     SKIPGRAD_ATTRIBUTES(axis)
//   };
//
// An attribute is a number, a flag, a string, a Shape, a Value, a Mask, a SlotId, an Op, an enum that has `names_of`, a
// struct with a list of its own, or a List or an optional of one of these.

#include <string>
#include <string_view>
#include <type_traits>

#include "skipgrad/detail/ir/value.hpp"

namespace skipgrad::detail {

struct Op;

/// The entries of a constant.
struct Numbers {
  DType dtype = DType::boolean;
  std::string bytes{};
};

/// Is shown each attribute in turn. A visitor that reads text assigns to them, and one that writes text does not.
class AttributeVisitor {
 public:
  /// `names` has a comma and a space between the fields' names.
  virtual void begin_record(std::string_view names) = 0;
  virtual void next_field() = 0;
  virtual void end_record() = 0;

  virtual void begin_list() = 0;
  /// Each is told whether the data holds one more item, and returns whether to visit one.
  virtual bool next_item(bool is_held) = 0;
  virtual bool has_value(bool is_held) = 0;

  /// `names` has a space between the words.
  virtual Index word(Index position, std::string_view names) = 0;
  virtual Index number(Index held) = 0;
  virtual void visit(double&) = 0;
  virtual void visit(std::string&) = 0;
  virtual void visit(const char*&) = 0;
  virtual void visit(Shape&) = 0;
  virtual void visit(Value&) = 0;
  virtual void visit(Mask&) = 0;
  virtual void visit(SlotId&) = 0;
  virtual void visit(Numbers&) = 0;
  virtual void visit(Op&) = 0;

 protected:
  ~AttributeVisitor() = default;
};

constexpr const char* names_of(bool /*any*/) { return "false true"; }

template <class T>
void visit_attribute(AttributeVisitor& visitor, T& attribute) {
  if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
    const auto held = static_cast<Index>(attribute);
    Index given = 0;
    if constexpr (std::is_enum_v<T> || std::same_as<T, bool>) {
      given = visitor.word(held, names_of(attribute));
    } else {
      given = visitor.number(held);
    }
    if (given != held) attribute = static_cast<T>(given);  // threads may print one op at the same time
  } else if constexpr (requires { visitor.visit(attribute); }) {
    visitor.visit(attribute);
  } else if constexpr (requires { attribute.has_value(); }) {
    if (!visitor.has_value(attribute.has_value())) return;
    if (!attribute.has_value()) attribute.emplace();
    visit_attribute(visitor, *attribute);
  } else if constexpr (requires { attribute.push_back({}); }) {
    visitor.begin_list();
    for (int i = 0; visitor.next_item(i < std::ssize(attribute)); ++i) {
      if (i == std::ssize(attribute)) attribute.push_back({});
      visit_attribute(visitor, attribute[i]);
    }
  } else {
    T::visit_attributes(attribute, visitor);
  }
}

template <class... Fields>
void visit_record(AttributeVisitor& visitor, const char* names, Fields&... fields) {
  visitor.begin_record(names);
  ((visitor.next_field(), visit_attribute(visitor, fields)), ...);
  visitor.end_record();
}

/// Lists all the data members of a struct, in order. A list that leaves one out does not compile.
#define SKIPGRAD_ATTRIBUTES(...)                                        \
  static void visit_attributes(auto& self, AttributeVisitor& visitor) { \
    auto& [__VA_ARGS__] = self;                                         \
    visit_record(visitor, #__VA_ARGS__, __VA_ARGS__);                   \
  }

}  // namespace skipgrad::detail
