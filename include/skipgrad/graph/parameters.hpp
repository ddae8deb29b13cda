#pragma once

#include <optional>
#include <string>
#include <vector>

#include "skipgrad/detail/model/store.hpp"
#include "skipgrad/graph/var.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad {

namespace detail {

/// Lets the library reach what its public classes keep private.
struct Access {
  static const View& view(const auto& parameters) { return parameters.view_; }
  static const List<View>& views(const auto& several) { return several.views_; }
  static const SlotPtr& slot(const auto& stored) { return stored.slot(); }
  static const auto& function(const auto& compiled) { return compiled.function_; }
  static auto& engine(const auto& compiled) { return *compiled.engine_; }
  static auto train(const auto& compiled, const auto&... arguments) { return compiled.train(arguments...); }
  static auto trace_request(const auto& compiled, const auto&... arguments) {
    return compiled.trace_request(arguments...);
  }
  static Value value(const auto& weights, DType dtype) { return weights.value(dtype); }
};

template <class T>
Tensor<T> tensor_from(const Shape& shape, const void* data) {
  auto tensor = Tensor<T>::empty(shape);
  copy_bytes(tensor.data(), data, tensor.size() * Index{sizeof(T)});
  return tensor;
}

SKIPGRAD_NOINLINE inline void assign(Slot& slot, const Shape& shape, const void* data) {
  if (shape != slot.shape)
    fail("assign", {"\"", slot.name, "\" is ", slot.shape, ", but the new value is ", shape, "."});
  if (slot.storage().size() != slot.bytes()) slot.storage() = Bytes(slot.bytes(), {"\"", slot.name, "\""});
  copy_bytes(slot.storage().data(), data, slot.bytes());
  slot.replaced();
}

/// What parameters and states have in common.
template <class T>
class Resident : public Var<T> {
 public:
  Resident() = default;
  explicit Resident(SlotPtr slot) : Var<T>(std::move(slot)) {}

  /// Its full name, as in a checkpoint.
  const std::string& name() const { return this->slot()->name; }
  /// A copy of its numbers.
  Tensor<T> value() const { return tensor_from<T>(this->shape(), this->slot()->data()); }
  /// Replaces its numbers with those of a tensor of the same shape.
  void assign(const Tensor<T>& value) const { detail::assign(*this->slot(), value.shape(), value.data()); }

 private:
  friend Access;
};

}  // namespace detail

template <class T>
class State;

/// A handle to a trained tensor. In a traced function it is a Var.
template <class T>
class Parameter : public detail::Resident<T> {
 public:
  using detail::Resident<T>::Resident;

  /// Empty if no live data has reached the parameter since its gradient was last cleared.
  std::optional<Tensor<T>> grad() const {
    const detail::Gradient& gradient = this->slot()->gradient;
    if (!gradient.present() || (gradient.is_accumulating && gradient.weight == 0)) return std::nullopt;
    auto tensor = detail::tensor_from<T>(this->shape(), gradient.data());
    for (T& entry : tensor) entry *= gradient.weight > 0 ? static_cast<T>(1 / gradient.weight) : 1;
    return tensor;
  }

  /// Replaces the gradient, or with nothing clears it.
  void set_grad(const std::optional<Tensor<T>>& value) const {
    if (value && value->shape() != this->shape()) {
      detail::fail("set_grad",
                   {"\"", this->name(), "\" is ", this->shape(), ", but the gradient is ", value->shape(), "."});
    }
    detail::Gradient& gradient = this->slot()->gradient;
    gradient.clear();
    this->slot()->history = {};
    if (!value) return;
    gradient.open_whole();
    detail::copy_bytes(gradient.data(), value->data(), this->slot()->bytes());
  }

  /// A frozen parameter gets no gradient, costs no work for one, and is not stepped.
  void freeze(bool frozen = true) const { this->slot()->frozen = frozen; }
  /// Lets it have gradients again.
  void unfreeze() const { freeze(false); }
  /// Whether it is left without gradients.
  bool frozen() const { return this->slot()->frozen; }
};

/// A model's parameters, or a view of those under a name. Copies and views share the storage.
template <class T>
class Parameters {
  static_assert(detail::Real<T>, "skipgrad: Parameters hold float or double");

 public:
  /// A new, empty set. The seed decides the initial values and the random draws of the functions that use it.
  explicit Parameters(std::uint64_t seed = 0) : view_{detail::share(new detail::Store), ""} {
    view_.store->draws->seed = seed;
  }
  // Moving copies, so that the source stays usable.
  Parameters(const Parameters&) = default;
  Parameters& operator=(const Parameters&) = default;

  /// A view of the same set, in which names start with `name` and a dot.
  Parameters operator/(const std::string& name) const {
    Parameters part = *this;
    part.view_.prefix = view_.full_name(name) + ".";
    return part;
  }

  /// Adds a parameter with this value. A name that is taken is an error.
  Parameter<T> add(const std::string& name, const Tensor<T>& value) const {
    return Parameter<T>(view_.add(name, detail::dtype_of<T>, value.shape(), value.data(), false));
  }

  /// Initial values depend on the seed and the full name alone, so adding a layer changes no other.
  Parameter<T> add_uniform(const std::string& name, const Shape& shape, double bound) const {
    return add_drawn(name, shape, [=](Random& random) { return random.uniform(-bound, bound); });
  }
  /// Adds a parameter drawn from a normal distribution around 0.
  Parameter<T> add_normal(const std::string& name, const Shape& shape, double deviation = 1) const {
    return add_drawn(name, shape, [=](Random& random) { return deviation * random.normal(); });
  }

  /// The parameter of this name within the view. It is an error if there is none.
  Parameter<T> at(const std::string& name) const { return Parameter<T>(view_.at(name, false)); }

  /// In the order of their adding.
  std::vector<Parameter<T>> list() const {
    std::vector<Parameter<T>> found;
    for (const auto& slot : view_.slots(false)) found.emplace_back(slot);
    return found;
  }

  /// Adds a value that is saved with the parameters but not learned.
  template <class U>
  State<U> add_state(const std::string& name, const Tensor<U>& value) const {
    return State<U>(view_.add(name, detail::dtype_of<U>, value.shape(), value.data(), true));
  }

  /// The State of this name within the view. It is an error if there is none.
  template <class U = T>
  State<U> state(const std::string& name) const {
    const detail::SlotPtr slot = view_.at(name, true);
    if (slot->dtype != detail::dtype_of<U>)
      detail::fail("Parameters", {"state \"", slot->name, "\" holds ", slot->dtype, "."});
    return State<U>(slot);
  }

  /// Leaves every parameter of the view without a gradient.
  void clear_grads() const {
    view_.require_match("clear_grads");
    for (const auto& slot : view_.slots(false)) slot->gradient.clear();
  }

  /// The view's parameters get no gradients, and the work for them is not done.
  void freeze(bool frozen = true) const {
    view_.require_match(frozen ? "freeze" : "unfreeze");
    for (const auto& slot : view_.slots(false)) slot->frozen = frozen;
  }
  /// Undoes `freeze`.
  void unfreeze() const { freeze(false); }

 private:
  friend struct detail::Access;

  /// It draws when the value is first needed, as loading often replaces it before.
  template <class Draw>
  Parameter<T> add_drawn(const std::string& name, const Shape& shape, const Draw& draw) const {
    const Random start(view_.store->draws->seed, detail::mix(0, view_.full_name(name)));
    const detail::SlotPtr slot = view_.add(name, detail::dtype_of<T>, shape, nullptr, false);
    slot->put_off({[start, draw, size = shape.size()](detail::Range /*all*/, std::byte* to) {
      Random random = start;
      for (Index i = 0; i < size; ++i) reinterpret_cast<T*>(to)[i] = static_cast<T>(draw(random));
    }});
    return Parameter<T>(slot);
  }

  detail::View view_;
};

/// Any number of views, of either scalar type.
class Views {
 public:
  Views() = default;
  /// Converts from one view, or from several in braces.
  template <class... T>
  Views(const Parameters<T>&... views) : views_{detail::Access::view(views)...} {}
  // Moving copies, so that the source still covers its parameters.
  SKIPGRAD_NOINLINE Views(const Views&) = default;
  Views& operator=(const Views&) = default;

 private:
  friend struct detail::Access;
  detail::List<detail::View> views_;
};

namespace detail {

/// Calls `f(slot)` once for each parameter, even if the views overlap.
template <class F>
void for_each_parameter(const Views& views, const F& f) {
  const List<View>& list = Access::views(views);
  for (auto view = list.begin(); view != list.end(); ++view) {
    for (const SlotPtr& slot : view->store->slots) {
      const auto has_it = [&](const View& other) { return other.covers(*slot); };
      if (!slot->is_state && has_it(*view) && std::none_of(list.begin(), view, has_it)) f(*slot);
    }
  }
}

}  // namespace detail

}  // namespace skipgrad
