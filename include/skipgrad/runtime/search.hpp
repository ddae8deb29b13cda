#pragma once

// Searches of short lists. Each is one plain loop, where its namesake in `<algorithm>` is five nested templates around
// an unrolled one, for every test that it is given.

namespace skipgrad::detail {

template <class Items, class Test>
bool any_of(const Items& items, const Test& test) {
  for (const auto& item : items) {  // NOLINT(readability-use-anyofallof)
    if (test(item)) return true;
  }
  return false;
}

template <class Items, class Test>
bool all_of(const Items& items, const Test& test) {
  for (const auto& item : items) {  // NOLINT(readability-use-anyofallof)
    if (!test(item)) return false;
  }
  return true;
}

/// That of the first equal item, or the list's size if there is none.
template <class Items, class Item>
int position_of(const Items& items, const Item& wanted) {
  int position = 0;
  for (const auto& item : items) {
    if (item == wanted) break;
    ++position;
  }
  return position;
}

template <class Items, class Item>
bool contains(const Items& items, const Item& wanted) {
  return position_of(items, wanted) < items.end() - items.begin();
}

}  // namespace skipgrad::detail
