#pragma once

// Exports convolution, pooling and their masks. Each works on [images, channels, height, width], and a sequence is an
// image of height 1.

#include "skipgrad/detail/onnx/export/source.hpp"

namespace skipgrad::detail::onnx {

class ExportedWindows {
 public:
  /// `path` leads to the node's Windows.
  ExportedWindows(const Source& x, const std::string& path, int row_axes)
      : x_(x), out_(x.out), path_(path), images_(x.shape().before(row_axes).size()) {}

  Index along(int side, const char* what) const {
    return x_.fields.integer(path_ + (side == 0 ? "down." : "across.") + what);
  }
  Indices both(const char* what) const { return {along(0, what), along(1, what)}; }
  Indices counts() const { return {x_.fields.integer(path_ + "lines"), x_.fields.integer(path_ + "columns")}; }
  Index span(int side) const { return along(side, "dilation") * (along(side, "kernel") - 1) + 1; }
  Indices pads() const { return {along(0, "before"), along(1, "before"), along(0, "after"), along(1, "after")}; }

  Attributes sliding() const {
    return {integers("kernel_shape", both("kernel")), integers("strides", both("stride")),
            integers("dilations", both("dilation"))};
  }

  /// From [rows..., positions..., channels].
  Name as_images(const Name& value, const Indices& sizes, Index channels) const {
    return out_.transpose(out_.reshape(value, {images_, sizes[0], sizes[1], channels}), {0, 3, 1, 2});
  }

  Name as_result(const Name& images) const { return out_.reshape(out_.transpose(images, {0, 2, 3, 1}), x_.shape()); }

  /// The first and the last live position of each image along one side, and whether it has any.
  struct Box {
    Name first;
    Name last;
    Name exists;
  };

  Box box_of(const Name& live, int side) const {
    const Name flags = out_.reduce("ReduceMax", out_.cast(live, DataType::i32), {3 - side});
    return {out_.op("ArgMax", {flags}, {integer("axis", 2 + side)}),
            out_.op("ArgMax", {flags}, {integer("axis", 2 + side), integer("select_last_index", 1)}),
            out_.cast(out_.reduce("ReduceMax", flags, {2 + side}), DataType::boolean)};
  }

  Name fixed(Index value) const { return out_.literal(DataType::i64, static_cast<double>(value)); }

  /// Under a stride, an image's windows start with its first live position. This moves that onto a multiple of the
  /// stride.
  Name shifted(Name images, const Name& live, Index channels, DataType type, double fill) const {
    for (const int side : {0, 1}) {
      if (along(side, "stride") == 1) continue;
      const Index size = along(side, "size");
      const Name shift = out_.op("Mod", {box_of(live, side).first, fixed(along(side, "stride"))});
      const Name wanted = out_.op("Add", {out_.positions(size, 2 + side, 4), shift});
      const Name is_inside = out_.op("Less", {wanted, out_.number(size)});
      const Name index = out_.expand(out_.op("Where", {is_inside, wanted, fixed(0)}),
                                     {images_, channels, along(0, "size"), along(1, "size")});
      images = out_.op("Where", {is_inside, out_.op("GatherElements", {images, index}, {integer("axis", 2 + side)}),
                                 out_.literal(type, fill)});
    }
    return images;
  }

  Name pooled(const char* pooling, const Name& images, DataType type, double fill) const {
    const Indices own = pads();
    const Name padded_images =
        out_.op("Pad", {images, out_.literals({0, 0, own[0], own[1], 0, 0, own[2], own[3]}), out_.literal(type, fill)});
    return out_.op(pooling, {padded_images}, sliding());
  }

  /// The source of a convolution or a pooling, with `fill` where it is dead.
  Name source(bool is_reverse, double fill) const {
    constexpr int kSource = 1;
    constexpr int kSourceFlags = 2;
    constexpr int kStarts = 3;
    const Index channels = x_.input_shape(kSource)[-1];
    const Name images =
        as_images(x_.filled(kSource, x_.input(kSourceFlags), fill), is_reverse ? counts() : both("size"), channels);
    if (is_reverse || !x_.reads(kStarts)) return Name(images);
    return shifted(images, as_images(x_[kStarts], both("size"), 1), channels, x_.type(), fill);
  }

  /// The positions from `first` up to `end` along one side.
  Name between(const Box& box, const Name& first, const Name& end, Index size, int side) const {
    const Name at = out_.positions(size, 2 + side, 4);
    return out_.op("And",
                   {box.exists, out_.op("And", {out_.op("LessOrEqual", {first, at}), out_.op("Less", {at, end})})});
  }

  /// The windows that the live positions would have alone.
  Name own_windows(const Name& live, int side) const {
    const Box box = box_of(live, side);
    const Index stride = along(side, "stride");
    const Index spare = 1 + along(side, "before") + along(side, "after") - span(side) + stride;
    const Name count =
        out_.op("Div", {out_.op("Add", {out_.op("Sub", {box.last, box.first}), fixed(spare)}), fixed(stride)});
    const Name first = out_.op("Div", {box.first, fixed(stride)});
    return between(box, first, out_.op("Add", {first, count}), counts()[side], side);
  }

  /// The positions that the live windows spread to.
  Name own_positions(const Name& live, int side) const {
    const Box box = box_of(live, side);
    const Index stride = along(side, "stride");
    const Name overhang = out_.number(along(side, "size") - (counts()[side] - 1) * stride);
    const Name end = out_.op("Add", {out_.op("Mul", {box.last, fixed(stride)}), overhang});
    return between(box, out_.op("Mul", {box.first, fixed(stride)}), end, along(side, "size"), side);
  }

 private:
  const Source& x_;
  Emitter& out_;
  std::string path_;
  Index images_;
};

[[noreturn]] inline void refuse_gradient(const Source& x) {
  fail("export_onnx", {"the gradient in ", x.node.name(), " cannot be exported."});
}

inline Results export_convolution(const Source& x) {
  constexpr int kBias = 5;
  constexpr int kWeight = 6;
  Emitter& out = x.out;
  const ExportedWindows windows(x, "taps.sliding.windows.", x.fields.axis("taps.sliding.row_axes"));
  const bool is_reverse = x.fields.flag("taps.reverse");
  const Index groups = x.fields.integer("groups");
  const Index channels = x.fields.integer("in");
  const Index filters = x.fields.integer("out");
  const Shape kernel{windows.along(0, "kernel"), windows.along(1, "kernel")};
  const Name by_taps = out.reshape(x[kWeight], Shape{groups, filters} + kernel + Shape{channels});
  const Name weight =
      is_reverse ? out.reshape(out.transpose(by_taps, {0, 4, 1, 2, 3}), Shape{groups * channels, filters} + kernel)
                 : out.reshape(out.transpose(by_taps, {0, 1, 4, 2, 3}), Shape{groups * filters, channels} + kernel);
  List<Name> inputs{windows.source(is_reverse, 0), weight};
  if (x.reads(kBias)) inputs.push_back(x[kBias]);
  Attributes attributes = windows.sliding();
  attributes.append({integer("group", groups), integers("pads", windows.pads())});
  if (!is_reverse) return windows.as_result(out.op("Conv", inputs, attributes));

  Indices extra;
  for (const int side : {0, 1}) {
    const Index reached = (windows.counts()[side] - 1) * windows.along(side, "stride") + windows.span(side);
    extra.push_back(windows.along(side, "size") + windows.along(side, "before") + windows.along(side, "after") -
                    reached);
  }
  attributes.push_back(integers("output_padding", extra));
  return windows.as_result(out.op("ConvTranspose", inputs, attributes));
}

inline Results export_max_pool(const Source& x) {
  const ExportedWindows windows(x, "sliding.windows.", x.fields.axis("sliding.row_axes"));
  return windows.as_result(windows.pooled("MaxPool", windows.source(false, -kEndless), x.type(), -kEndless));
}

inline Results export_sum_pool(const Source& x) {
  if (x.fields.flag("reverse") || x.reads(0)) refuse_gradient(x);
  const ExportedWindows windows(x, "sliding.windows.", x.fields.axis("sliding.row_axes"));
  const auto taps = static_cast<double>(windows.along(0, "kernel") * windows.along(1, "kernel"));
  return windows.as_result(
      x.out.op("Mul", {windows.pooled("AveragePool", windows.source(false, 0), x.type(), 0), x.number(taps)}));
}

inline Results export_window_mask(const Source& x) {
  enum Picks : std::uint8_t { kInSequence, kNotEmpty, kReached, kProduced };
  Emitter& out = x.out;
  const ExportedWindows windows(x, "windows.", x.node.row_axes);
  const Index picks = x.fields.integer("picks");
  if (picks == kReached) refuse_gradient(x);
  const Name live = windows.as_images(x[0], picks == kProduced ? windows.counts() : windows.both("size"), 1);
  if (picks == kProduced)
    return windows.as_result(out.op("And", {windows.own_positions(live, 0), windows.own_positions(live, 1)}));
  const Name own = out.op("And", {windows.own_windows(live, 0), windows.own_windows(live, 1)});
  if (picks == kInSequence) return windows.as_result(own);
  const Index channels = x.shape()[-1];
  const Name flags = windows.as_images(out.cast(x[1], DataType::f32), windows.both("size"), channels);
  const Name seen =
      windows.pooled("MaxPool", windows.shifted(flags, live, channels, DataType::f32, 0), DataType::f32, 0);
  return windows.as_result(out.op("And", {own, out.cast(seen, DataType::boolean)}));
}

}  // namespace skipgrad::detail::onnx
