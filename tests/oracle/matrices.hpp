// Linear algebra on live submatrices, by the methods of a textbook.
#pragma once

#include "oracle/entrywise.hpp"

namespace oracle::meaning {

using Square = std::vector<Entries>;

/// Turns the left half into the identity, without pivoting, and returns the determinant.
inline Entry eliminate(Square& rows) {
  Entry determinant = 1;
  for (std::size_t k = 0; k < rows.size(); ++k) {
    const Entry pivot = rows[k][k];
    determinant = determinant * pivot;
    for (Entry& entry : rows[k]) entry = entry / pivot;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Entry factor = rows[i][k];
      for (std::size_t j = 0; j < rows[i].size() && i != k; ++j) rows[i][j] = rows[i][j] - factor * rows[k][j];
    }
  }
  return determinant;
}

inline Square inverted(Square a) {
  const std::size_t size = a.size();
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) a[i].emplace_back(i == j ? 1 : 0);
  }
  eliminate(a);
  for (Entries& row : a) row.erase(row.begin(), row.begin() + static_cast<int>(size));
  return a;
}

inline Square lower_root(Square a) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      for (std::size_t k = 0; k < j; ++k) a[i][j] = a[i][j] - a[i][k] * a[j][k];
      a[i][j] = i == j ? root(a[i][j]) : a[i][j] / a[j][j];
    }
    std::fill(a[i].begin() + static_cast<int>(i) + 1, a[i].end(), 0);
  }
  return a;
}

/// Of a tenth of the matrix.
inline Square exponential_series(Square a) {
  Square sum(a.size(), Entries(a.size(), 0));
  for (int term = 14; term > 0; --term) {
    const Square inner = sum;
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j < a.size(); ++j) {
        Entry product = 0;
        for (std::size_t k = 0; k < a.size(); ++k) product = product + a[i][k] * inner[k][j];
        sum[i][j] = product / (10.0 * term) + (i == j ? 1 : 0);
      }
    }
  }
  return sum;
}

/// Each of these puts a matrix's one number in all its entries, or its diagonal in each column.
inline Square log_determinant(Square a) {
  const Entry found = logarithm(eliminate(a));
  return {a.size(), Entries(a.size(), found)};
}
inline Square own_diagonal(Square a) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = Entries(a.size(), a[i][i]);
  return a;
}

/// Operands: any [batch..., n, n], and flags of [batch..., n]. The library's call makes the same symmetric matrix of
/// them, whose eigenvalues are near 1, 2, 3 and so on.
inline Meaning of_submatrix(Square (*f)(Square)) {
  return [=](const Call& call) {
    const Array& x = call[0];
    require(x.rank() >= 2 && x.shape.back() == x.shape.end()[-2] && x.shape.back() <= 9);
    const int axes = x.rank() - 2;
    const int size = x.shape.back();
    require(call[1].shape == leading(x.shape, axes + 1));
    Array result(x.shape, [](const Position& /*at*/) { return Entry(); });
    for_each_position(leading(x.shape, axes), [&](const Position& batch) {
      Sizes lines = counting(size);
      std::erase_if(lines, [&](int line) { return !call[1][joined(batch, {line})].is_true(); });
      const auto part = [&](int i, int j) {
        const Entry given = x[joined(batch, {i, j})];
        return given.live ? squashed(given) / (8.0 * size) : 0;
      };
      Square a;
      for (const int i : lines) {
        Entries& row = a.emplace_back();
        for (const int j : lines) row.push_back(part(i, j) + part(j, i) + (i == j ? i + 1 : 0));
      }
      a = f(a);
      for (std::size_t i = 0; i < lines.size(); ++i) {
        for (std::size_t j = 0; j < lines.size(); ++j)
          result.entries[offset_in(x.shape, joined(batch, {lines[i], lines[j]}))] = a[i][j];
      }
    });
    return result;
  };
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline void matrices(Builder& b, const std::string& op) {
  const Sizes lines = b.shape(1 + b.below(2));
  b.emit({op, {b.real_like(joined(lines, {lines.back()})), b.flags_like(lines)}, {b.below(7)}});
}

}  // namespace oracle::draw
