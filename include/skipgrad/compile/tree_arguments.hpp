#pragma once

// Matches trees of tensors to the trees of Vars that a function takes. The length of each vector travels as one more
// argument, with no entries, so that it is a part of a plan's shapes.

#include <span>
#include "skipgrad/compile/signature.hpp"

namespace skipgrad::detail {

template <class... Trees>
struct Declared {};

template <class Given>
concept IsLeafArgument = !kIsVector<Given> && !requires { std::tuple_size<Given>::value; };

/// The tree of Vars that stands for what a call is given.
template <class Given>
auto vars_like(const Given& given) {
  if constexpr (kIsVector<Given>) {
    return std::vector<decltype(vars_like(given.front()))>();
  } else if constexpr (requires { std::tuple_size<Given>::value; }) {
    return std::apply([](const auto&... items) { return std::tuple{vars_like(items)...}; }, given);
  } else {
    return Var<typename GivenElement<Given>::type>();
  }
}

template <class Result, class... Trees>
Declared<std::remove_cvref_t<Trees>...> declared_trees(const std::function<Result(Trees...)>&);

template <class F, class... Given>
auto argument_trees() {
  if constexpr (requires(F f) { std::function{f}; }) {
    return decltype(declared_trees(std::function{std::declval<F>()}))();
  } else {
    return Declared<decltype(vars_like(std::declval<Given>()))...>();
  }
}

template <class Tree>
auto parts_of(const Tree& tree) {
  if constexpr (HasFields<Tree>) {
    return tree.fields();
  } else {
    return std::apply([](const auto&... items) { return std::tie(items...); }, tree);
  }
}

template <class Tree, std::size_t I>
using PartOf = std::remove_cvref_t<std::tuple_element_t<I, decltype(parts_of(std::declval<Tree>()))>>;

template <class Tree>
inline constexpr std::size_t kParts = std::tuple_size_v<decltype(parts_of(std::declval<Tree>()))>;

/// The arguments of one call, and whatever had to be made for them.
class TreeArguments {
 public:
  template <class Tree, class Given>
  void add(const Given& given) {
    if constexpr (VarLike<Tree>) {
      static_assert(Fits<ElementOf<Tree>, Given>,
                    "skipgrad: a Var<T> takes a Tensor<T> of the same T, or a plain number");
      all_.push_back(hold(CallArgument<ElementOf<Tree>>(given)).argument());
    } else if constexpr (kIsVector<Tree>) {
      all_.push_back({DType::boolean, &hold(Shape{std::ssize(given), 0}), nullptr, true});
      for (const auto& item : given) add<typename Tree::value_type>(item);
    } else {
      static_assert(kParts<Tree> == std::tuple_size_v<Given>,
                    "skipgrad: a tree of Vars takes a tuple with the same parts");
      [&]<std::size_t... I>(std::index_sequence<I...>) {
        (add<PartOf<Tree, I>>(std::get<I>(given)), ...);
      }(std::make_index_sequence<kParts<Tree>>());
    }
  }

  std::span<const Argument> all() const { return {all_.begin(), all_.end()}; }

 private:
  template <class T>
  const T& hold(const T& item) {
    return *static_cast<const T*>(held_.push_back(own(new T(item))).get());
  }

  List<Argument> all_;
  List<Owner> held_;
};

/// Builds a tree in the order of TreeArguments, from `source.leaf<T>()` and `source.length()`. An aggregate that cannot
/// hold those leaves becomes a tuple.
template <class Tree, class Source>
auto build_tree(Source& source) {
  if constexpr (VarLike<Tree>) {
    return source.template leaf<ElementOf<Tree>>();
  } else if constexpr (kIsVector<Tree>) {
    std::vector<decltype(build_tree<typename Tree::value_type>(source))> items;
    for (Index left = source.length(); left > 0; --left) items.push_back(build_tree<typename Tree::value_type>(source));
    return items;
  } else {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr ((std::same_as<decltype(build_tree<PartOf<Tree, I>>(source)), PartOf<Tree, I>> && ...)) {
        return Tree{build_tree<PartOf<Tree, I>>(source)...};
      } else {
        return std::tuple<decltype(build_tree<PartOf<Tree, I>>(source))...>{build_tree<PartOf<Tree, I>>(source)...};
      }
    }(std::make_index_sequence<kParts<Tree>>());
  }
}

struct ArgumentVars {
  const Value* next;

  template <class T>
  Var<T> leaf() {
    return Var<T>(*next++);
  }
  Index length() { return leaf<bool>().shape()[0]; }
};

/// What a function returns, as plain Vars.
template <class F, class Tuple>
auto traced_call(F& function, const Tuple& arguments) {
  if constexpr (std::is_void_v<decltype(std::apply(function, arguments))>) {
    std::apply(function, arguments);
    return std::tuple<>();
  } else {
    const auto& returned = std::apply(function, arguments);
    return with_leaves(returned, leaves_of(returned));
  }
}

/// How `F` is traced with these trees.
template <class F, class... Trees>
struct TreeSignature {
  static auto call(F& function, const List<Value>& arguments) {
    ArgumentVars source{arguments.begin()};
    return traced_call(function, build_tree<std::tuple<Trees...>>(source));
  }

  using Results = decltype(call(std::declval<F&>(), {}));

  static Owner trace(void* function, const List<Value>& arguments, List<Value>& results) {
    const Results returned = call(*static_cast<F*>(function), arguments);
    results = leaves_of(returned);
    return own(new Results(returned));
  }
};

}  // namespace skipgrad::detail
