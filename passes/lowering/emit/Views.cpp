//===- Views.cpp - Views, updates and single elements ---------------------===//

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "passes/lowering/emit/Emitter.h"

using namespace mlir;

namespace mil::lowering {

SmallVector<int64_t> staticShape(ArrayRef<Scalar> shape) {
  return llvm::map_to_vector(shape, [](Scalar extent) {
    return extent.known().value_or(ShapedType::kDynamic);
  });
}

Scalars join(std::initializer_list<ArrayRef<Scalar>> lists) {
  Scalars joined;
  for (ArrayRef<Scalar> list : lists)
    llvm::append_range(joined, list);
  return joined;
}

Scalars unflatten(Scalar flat, ArrayRef<Scalar> shape) {
  Scalars position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = axis ? flat % shape[axis] : flat;
    if (axis)
      flat = flat / shape[axis];
  }
  return position;
}

Scalar flatten(ArrayRef<Scalar> position, ArrayRef<Scalar> shape) {
  Scalar flat = 0;
  for (auto [index, extent] : llvm::zip(position, shape))
    flat = flat * extent + index;
  return flat;
}

static bool areSame(ArrayRef<Scalar> lhs, ArrayRef<Scalar> rhs) {
  return llvm::equal(lhs, rhs, [](Scalar a, Scalar b) { return a.is(b); });
}

static bool hasNoElements(ArrayRef<Scalar> shape) {
  return llvm::is_contained(staticShape(shape), 0);
}

RankedTensorType Emitter::tensorType(ArrayRef<Scalar> shape, Type type) {
  return RankedTensorType::get(staticShape(shape), storageType(type));
}

Array Emitter::makeArray(Value value, Type type, ArrayRef<Scalar> shape) {
  Array array{value, type};
  for (Scalar extent : shape)
    array.shape.push_back(extent.assumeNonNegative());
  return array;
}

SmallVector<OpFoldResult> Emitter::mixed(ArrayRef<Scalar> sizes) {
  return llvm::map_to_vector(sizes, [&](Scalar size) -> OpFoldResult {
    if (size.known())
      return getIndexAttr(*size.known());
    return materialize(size, getIndexType());
  });
}

Array Emitter::adopt(Value tensor, Type type) {
  Scalars shape;
  for (auto [axis, extent] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    shape.push_back(ShapedType::isStatic(extent)
                        ? Scalar(extent)
                        : wrap(tensor::DimOp::create(*this, tensor, axis)));
  return makeArray(tensor, type, shape);
}

Array Emitter::empty(ArrayRef<Scalar> shape, Type type) {
  SmallVector<Value> dynamic;
  for (Scalar extent : shape)
    if (!extent.known())
      dynamic.push_back(materialize(extent, getIndexType()));
  return makeArray(
      tensor::EmptyOp::create(*this, tensorType(shape, type), dynamic), type,
      shape);
}

Array Emitter::fromElements(ArrayRef<Scalar> shape, Type type,
                            ArrayRef<Scalar> elements) {
  if (elements.empty())
    return empty(shape, type);
  auto values = llvm::map_to_vector(elements, [&](Scalar element) {
    return narrow(element, type, roundResults);
  });
  Array result = makeArray(
      tensor::FromElementsOp::create(*this, tensorType(shape, type), values),
      type, shape);
  if (fitsHost(type))
    llvm::append_range(result.elements, elements);
  return result;
}

Array Emitter::view(ArrayRef<Scalar> shape, const Access &access) {
  const Array &x = access.array;
  if (areSame(shape, x.shape) && access.subscripts == loops(x.rank()))
    return x;
  Array result = generate(shape, x.type, access,
                          [](ArrayRef<Scalar> in) { return in[0]; });
  result.rounded = x.rounded;
  return result;
}

Array Emitter::transpose(const Array &x, ArrayRef<int64_t> permutation) {
  Scalars shape;
  Subscripts subscripts(x.rank());
  for (auto [position, axis] : llvm::enumerate(permutation)) {
    shape.push_back(x.shape[axis]);
    subscripts[axis] = loop(static_cast<int64_t>(position));
  }
  return view(shape, {x, subscripts});
}

Value Emitter::castTo(const Array &x, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(x.value.getType());
  if (type.getShape() == shape)
    return x.value;
  return tensor::CastOp::create(*this, type.clone(shape), x.value);
}

Value Emitter::checkedCastTo(const Array &x, ArrayRef<int64_t> shape) {
  for (auto [found, expected] : llvm::zip(x.shape, shape))
    if (ShapedType::isStatic(expected))
      agree(found, expected, "the extents of a value and of its type");
  return castTo(x, shape);
}

Array Emitter::withShape(const Array &x, ArrayRef<Scalar> shape) {
  Array result = makeArray(castTo(x, staticShape(shape)), x.type, shape);
  result.rounded = x.rounded;
  if (product(shape).known())
    result.elements = x.elements;
  return result;
}

namespace {
/// Runs of axes that hold the same elements before and after a reshape.
struct AxisGroups {
  SmallVector<ReassociationIndices> from, to;
};
} // namespace

/// Makes the runs as short as is provable, so that a strided view stays one
/// wherever it can.
static AxisGroups groupAxes(ArrayRef<Scalar> from, ArrayRef<Scalar> to) {
  AxisGroups groups;
  auto fromRank = static_cast<int64_t>(from.size()),
       toRank = static_cast<int64_t>(to.size());
  int64_t fromStart = 0, toStart = 0;
  auto cut = [&](int64_t fromEnd, int64_t toEnd) {
    groups.from.push_back(llvm::to_vector<2>(
        llvm::seq(std::exchange(fromStart, fromEnd), fromEnd)));
    groups.to.push_back(
        llvm::to_vector<2>(llvm::seq(std::exchange(toStart, toEnd), toEnd)));
  };
  for (int64_t i = 1; i < fromRank; ++i)
    for (int64_t j = toStart + 1; j < toRank; ++j)
      if (product(from.slice(fromStart, i - fromStart))
              .is(product(to.slice(toStart, j - toStart))) ||
          product(from.drop_front(i)).is(product(to.drop_front(j)))) {
        cut(i, j);
        break;
      }
  if (fromRank && toRank)
    cut(fromRank, toRank);
  return groups;
}

Array Emitter::reshape(const Array &x, ArrayRef<Scalar> shape) {
  if (areSame(x.shape, shape))
    return x;
  if (failed || hasNoElements(x.shape) || hasNoElements(shape))
    return empty(shape, x.type);

  AxisGroups groups = groupAxes(x.shape, shape);
  auto merge = [](ArrayRef<Scalar> extents,
                  ArrayRef<ReassociationIndices> runs) {
    return llvm::map_to_vector<5>(runs, [&](const ReassociationIndices &run) {
      return product(extents.slice(run.front(), run.size()));
    });
  };
  // The extents on the other side of rank 0 must be statically 1.
  Array result = shape.empty() ? withShape(x, Scalars(x.rank(), 1)) : x;
  Scalars expanded =
      x.shape.empty() ? Scalars(shape.size(), 1) : Scalars(shape);
  if (groups.from.size() < x.shape.size()) {
    result.shape = merge(x.shape, groups.from);
    result.value = tensor::CollapseShapeOp::create(
        *this, tensorType(result.shape, x.type), result.value, groups.from);
  }
  if (groups.to.size() < shape.size())
    result.value = tensor::ExpandShapeOp::create(
        *this, tensorType(expanded, x.type),
        castTo(result, staticShape(merge(expanded, groups.to))), groups.to,
        mixed(expanded));
  return withShape(result, expanded);
}

Spans Emitter::whole(const Array &x) {
  return llvm::map_to_vector<5>(x.shape,
                                [](Scalar extent) { return Span{0, extent}; });
}

static Scalars field(ArrayRef<Span> spans, Scalar Span::*member) {
  return llvm::map_to_vector<5>(spans,
                                [&](const Span &span) { return span.*member; });
}

static bool coversAll(ArrayRef<Span> spans, const Array &x) {
  return llvm::all_of(llvm::zip(spans, x.shape), [](const auto &pair) {
    auto [span, extent] = pair;
    return span.begin.is(0) && span.size.is(extent) &&
           (span.stride.is(1) || extent.is(1));
  });
}

/// Also true if a span begins at its axis's end: its size can only be 0, and
/// the verifier of slices refuses such an offset.
static bool coversNothing(ArrayRef<Span> spans, const Array &x) {
  return hasNoElements(field(spans, &Span::size)) ||
         llvm::any_of(llvm::zip(spans, x.shape), [](const auto &pair) {
           auto [span, extent] = pair;
           return span.begin.known() && extent.known() &&
                  *span.begin.known() >= *extent.known();
         });
}

/// The same positions, each span's in rising order.
static Spans forwardSpans(ArrayRef<Span> spans) {
  return llvm::map_to_vector<5>(spans, [](const Span &span) {
    if (span.stride.isNonNegative())
      return span;
    return Span{span.begin + (span.size - 1) * span.stride, span.size,
                -span.stride};
  });
}

Array Emitter::flipBackward(const Array &x, ArrayRef<Span> spans) {
  SmallVector<int64_t> axes;
  for (int64_t axis : llvm::seq(x.rank()))
    if (!spans[axis].stride.isNonNegative() && !x.shape[axis].is(1))
      axes.push_back(axis);
  if (llvm::all_of(axes, [&](int64_t axis) { return x.shape[axis].known(); })) {
    Subscripts subscripts = loops(x.rank());
    for (int64_t axis : axes)
      subscripts[axis] = *x.shape[axis].known() - 1 - loop(axis);
    return view(x.shape, {x, subscripts});
  }
  return generate(x.shape, x.type, {}, [&](ArrayRef<Scalar>) {
    Scalars position = indices(x.rank());
    for (int64_t axis : axes)
      position[axis] = x.shape[axis] - 1 - position[axis];
    return load(x, position);
  });
}

Array Emitter::extractSlice(const Array &x, ArrayRef<Span> spans) {
  Scalars shape = field(spans, &Span::size);
  if (failed || coversNothing(spans, x))
    return empty(shape, x.type);
  if (coversAll(spans, x))
    return x;
  auto offsets = mixed(field(spans, &Span::begin)),
       strides = mixed(field(spans, &Span::stride));
  Array result = makeArray(
      tensor::ExtractSliceOp::create(*this, tensorType(shape, x.type), x.value,
                                     offsets, mixed(shape), strides),
      x.type, shape);
  result.rounded = x.rounded;
  return result;
}

Array Emitter::slice(const Array &x, ArrayRef<Span> spans) {
  Scalars shape = field(spans, &Span::size);
  if (!failed && x.rank() == 1 && !x.elements.empty() &&
      spans[0].begin.known() && shape[0].known() && spans[0].stride.known()) {
    Scalars elements;
    for (int64_t position : llvm::seq(*shape[0].known()))
      elements.push_back(load(x, spans[0].begin + position * spans[0].stride));
    return fromElements(shape, x.type, elements);
  }
  return flipBackward(extractSlice(x, forwardSpans(spans)), spans);
}

Array Emitter::slice(const Array &x, int64_t axis, Span span) {
  Spans spans = whole(x);
  spans[axis] = span;
  return slice(x, spans);
}

Array Emitter::insert(const Array &update, const Array &into,
                      ArrayRef<Span> spans) {
  Scalars shape = field(spans, &Span::size);
  if (failed || coversNothing(spans, into))
    return into;
  Array source = flipBackward(withShape(update, shape), spans);
  Spans places = forwardSpans(spans);
  if (coversAll(places, into))
    return withShape(source, into.shape);
  auto offsets = mixed(field(places, &Span::begin)),
       strides = mixed(field(places, &Span::stride));
  Array result =
      makeArray(tensor::InsertSliceOp::create(*this, source.value, into.value,
                                              offsets, mixed(shape), strides),
                into.type, into.shape);
  result.rounded = update.rounded && into.rounded;
  return result;
}

Array Emitter::concat(ArrayRef<Array> parts, int64_t axis) {
  Type type = parts.front().type;
  Scalars shape = parts.front().shape, elements;
  shape[axis] = 0;
  SmallVector<Value> values;
  bool rounded = true;
  for (const Array &part : parts) {
    for (int64_t other : llvm::seq(part.rank()))
      shape[other] = other == axis
                         ? shape[other] + part.shape[other]
                         : agree(shape[other], part.shape[other],
                                 "the operands' extents on another axis");
    if (!part.shape[axis].is(0))
      values.push_back(part.value);
    llvm::append_range(elements, part.elements);
    rounded &= part.rounded;
  }
  if (shape.size() == 1 && shape[0].is(elements.size()) &&
      elements.size() <= maxHostElements)
    return fromElements(shape, type, elements);
  if (failed || hasNoElements(shape))
    return empty(shape, type);
  Value joined = values.size() == 1
                     ? values.front()
                     : tensor::ConcatOp::create(*this, tensorType(shape, type),
                                                axis, values);
  return withShape({.value = joined, .type = type, .rounded = rounded}, shape);
}

Array Emitter::pad(const Array &x, ArrayRef<Scalar> before,
                   ArrayRef<Scalar> after, Scalar value) {
  Scalars shape = x.shape;
  for (auto [extent, low, high] : llvm::zip(shape, before, after))
    extent = extent + (low + high);
  if (areSame(shape, x.shape))
    return x;
  if (failed || hasNoElements(x.shape))
    return fill(shape, x.type, value);
  auto low = mixed(before), high = mixed(after);
  Value padded =
      tensor::PadOp::create(*this, tensorType(shape, x.type), x.value, low,
                            high, narrow(value, x.type, roundResults));
  return makeArray(padded, x.type, shape);
}

static SmallVector<Value> indexValues(Emitter &emitter,
                                      ArrayRef<Scalar> position) {
  return llvm::map_to_vector(position, [&](Scalar index) {
    return emitter.materialize(index, emitter.getIndexType());
  });
}

Scalar Emitter::load(const Array &x, ArrayRef<Scalar> position) {
  if (!x.elements.empty() &&
      llvm::all_of(position, [](Scalar index) { return index.known(); })) {
    auto flat = static_cast<size_t>(*flatten(position, x.shape).known());
    if (flat < x.elements.size())
      return x.elements[flat];
  }
  return widen(
      tensor::ExtractOp::create(*this, x.value, indexValues(*this, position)),
      x.type);
}

void Emitter::store(Array &x, ArrayRef<Scalar> position, Scalar value) {
  Value element = narrow(value, x.type, roundResults);
  x = {tensor::InsertOp::create(*this, element, x.value,
                                indexValues(*this, position)),
       x.type, x.shape};
}

} // namespace mil::lowering
