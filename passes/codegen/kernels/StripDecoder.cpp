//===- StripDecoder.cpp - Reads packed weights into registers -------------===//
//
// A gather is several times slower than reading dense weights, so a palette is
// split into planes of bytes, which byte shuffles look up a vector at a time.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/StripDecoder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace mil::codegen {

using Lookup = StripFormat::Lookup;

void describeFormat(Call &call, const StripFormat &format) {
  call.describe(format.bits, static_cast<int>(format.lookup), format.planes,
                format.tables, format.blocks, format.blockDepth,
                format.storesZero, format.fixedZero, format.isHalf,
                format.hasIntegerPalette);
}

Val everyOtherLane(Val x, int first) {
  SmallVector<int64_t> picks;
  for (int lane = first; lane < x.lanes(); lane += 2)
    picks.push_back(lane);
  return pickLanes(x, x, picks);
}

StripDecoder::StripDecoder(Emitter &e, const Target &target,
                           const StripFormat &format, Pointer strip)
    : e(e), target(target), format(format),
      lookup(format.tables > 1 ? target.groupLookup : target.byteLookup),
      strip(strip.as(e.getI8Type())) {
  if (format.lookup != Lookup::Planes)
    return;
  if (format.tables > 1) {
    for (int plane = 0; plane < format.planes; ++plane) {
      planes.emplace_back();
      for (int first = 0; first < format.planeBytes();
           first += format.vectorBytes())
        planes.back().push_back(
            (this->strip + (plane * format.planeBytes() + first))
                .load({format.vectorBytes()}));
    }
    return;
  }
  int entries = lookup.entries;
  SmallVector<int64_t> repeated;
  for (int byte = 0; byte < format.vectorBytes(); ++byte)
    repeated.push_back(byte % entries);
  for (int plane = 0; plane < format.planes; ++plane) {
    planes.emplace_back();
    for (int first = 0; first < 1 << format.bits; first += entries) {
      Val part =
          (this->strip + (plane * format.planeBytes() + first)).load({entries});
      planes.back().push_back(pickLanes(part, part, repeated));
    }
  }
}

/// The codes in the low bits of each byte, under other codes' bits.
Val StripDecoder::codeVector(Pointer chunk, int index) const {
  auto words = [&](int vector) {
    return (chunk + int64_t{vector} * format.vectorBytes())
        .as(e.getI32Type())
        .load({format.lanes});
  };
  if (format.bits != 6)
    return words(0) >> int64_t{index} * format.bits;
  if (index < 3)
    return words(index);
  // Each of these is one ternary instruction with AVX-512.
  auto merge = [](Val low, Val high, int64_t lowMask) {
    return (low & lowMask) | (high & ~lowMask);
  };
  return merge(merge(words(0) >> 6, words(1) >> 4, 0x03030303), words(2) >> 2,
               0x0f0f0f0f);
}

Val StripDecoder::lookUp(ArrayRef<Val> table, Val codes) const {
  Val bytes = bitcast(codes, e.getI8Type());
  Type type = bytes.get().getType();
  if (table.size() == 1)
    return e.intrinsic(lookup.inOneRegister, type,
                       {table[0], lookup.ignoresHighBits
                                      ? bytes
                                      : bytes & (lookup.entries - 1)});
  if (table.size() == 2 && !lookup.inTwoRegisters.empty())
    return e.intrinsic(lookup.inTwoRegisters, type,
                       {table[0], bytes, table[1]});
  if (table.size() == 4 && !lookup.inFourRegisters.empty())
    return e.intrinsic(lookup.inFourRegisters, type,
                       {table[0], table[1], table[2], table[3],
                        bytes & (4 * lookup.entries - 1)});
  // The bit that chooses between the halves moves to each byte's sign.
  int64_t bit = llvm::Log2_64(table.size() * lookup.entries) - 1;
  size_t half = table.size() / 2;
  return select(bitcast(codes << (7 - bit), e.getI8Type()) < 0,
                lookUp(table.drop_front(half), codes),
                lookUp(table.take_front(half), codes));
}

/// Interleaves the lower, then the upper, halves of each 16 bytes of two
/// vectors.
static std::array<Val, 2> interleave(Val low, Val high, Type joined) {
  int lanes = low.lanes(),
      group = 128 / static_cast<int>(low.elementType().getIntOrFloatBitWidth());
  std::array<Val, 2> halves;
  for (int half = 0; half < 2; ++half) {
    SmallVector<int64_t> picks;
    for (int lane = 0; lane < lanes; ++lane)
      picks.push_back(lane / group * group + half * group / 2 +
                      lane % group / 2 + lane % 2 * lanes);
    halves[half] = bitcast(pickLanes(low, high, picks), joined);
  }
  return halves;
}

/// Puts above each code the index of its table among those of its 16 bytes.
Val StripDecoder::withTables(Val codes) const {
  if (format.tablesOfGroup() == 1)
    return codes;
  SmallVector<int8_t> tables(format.vectorBytes());
  for (int k = 0; k < StripFormat::depthOfCodes; ++k)
    for (int lane = 0; lane < format.lanes; ++lane)
      tables[format.placeOfCode(k, lane)] = static_cast<int8_t>(
          lane % 4 * format.tablesOfGroup() / 4 << format.bits);
  Val indices = e.make<arith::ConstantOp>(DenseElementsAttr::get(
      VectorType::get(format.vectorBytes(), e.getI8Type()), ArrayRef(tables)));
  return bitcast((bitcast(codes, e.getI8Type()) & ((1 << format.bits) - 1)) |
                     indices,
                 e.getI32Type());
}

/// The 16-bit words that `plane` and the next one hold.
std::array<Val, 2> StripDecoder::lookUpWords(Val codes, int plane) const {
  codes = withTables(codes);
  return interleave(lookUp(planes[plane], codes),
                    lookUp(planes[plane + 1], codes), e.getI16Type());
}

/// The four vectors of fp32 that one vector of codes stands for.
Vals StripDecoder::expand(Val codes) const {
  Vals values;
  if (format.lookup != Lookup::Planes) {
    for (int64_t k = 0; k < StripFormat::depthOfCodes; ++k) {
      Val code = codes >> 8 * k & ((1 << format.bits) - 1);
      if (format.lookup == Lookup::None) {
        values.push_back(convert(code, e.getF32Type()));
        continue;
      }
      if (format.tables > 1)
        code = code + (e.laneIndices(format.lanes, e.getI32Type()) /
                           (format.lanes / format.tables)
                       << format.bits);
      values.push_back(strip.as(e.getF32Type()).gather(code));
    }
    return values;
  }

  std::array<Val, 2> low = lookUpWords(codes, 0);
  if (format.hasPairs()) {
    for (int k = 0; k < StripFormat::depthOfCodes; ++k) {
      Val pairs = bitcast(low[k % 2], e.getI32Type());
      Val value =
          format.hasIntegerPalette
              ? e.make<arith::ShRSIOp>(
                    (k < 2 ? pairs << 16 : pairs).get(),
                    broadcast(pairs.like(16), format.lanes).get())
              : bitcast(everyOtherLane(low[k % 2], k / 2), e.getF16Type());
      values.push_back(convert(value, e.getF32Type()));
    }
    return values;
  }
  std::array<Val, 2> high = format.planes == 4 ? lookUpWords(codes, 2) : low;
  for (int half = 0; half < 2; ++half) {
    if (format.planes == 4) {
      llvm::append_range(values,
                         interleave(low[half], high[half], e.getF32Type()));
      continue;
    }
    for (int first : {0, format.lanes})
      values.push_back(convert(
          bitcast(slice(low[half], first, format.lanes), e.getF16Type()),
          e.getF32Type()));
  }
  return values;
}

/// Codes that are whole bytes index the palette one by one, at twice the rate
/// of a gather.
Vals StripDecoder::loadEntries(Pointer codes) const {
  Vals values(StripFormat::depthOfCodes, e.zeros(format.lanes));
  for (int k = 0; k < StripFormat::depthOfCodes; ++k)
    for (int lane = 0; lane < format.lanes; ++lane) {
      Val code = convert((codes + format.placeOfCode(k, lane)).load(),
                         e.getI64Type()) &
                 255;
      int64_t table = lane / (format.lanes / format.tables);
      values[k] = withLane(
          values[k], lane,
          (strip.as(e.getF32Type()) + (table << format.bits) + code).load());
    }
  return values;
}

void StripDecoder::fetchAhead(Pointer start, int64_t bytes) const {
  // Hardware prefetch alone does not keep a core's share of memory busy. A
  // prefetch past the end of the weights cannot fault.
  constexpr int64_t prefetchDistance = 3072;
  for (int64_t line = 0; line < bytes; line += target.caches.lineBytes)
    (start + (prefetchDistance + line)).prefetch();
}

StripDecoder::Scaling StripDecoder::scalingAt(Val k) const {
  // Padding at the end of the depth belongs to the last block.
  Val block = e.integer(0);
  if (format.blocks > 1)
    block = min(k / format.blockDepth, e.integer(format.blocks - 1));
  Pointer parameters =
      strip + format.paletteBytes() + block * format.blockBytes();
  Type single = e.getF32Type();
  Val scale = parameters.as(format.isHalf ? e.getF16Type() : single)
                  .load({format.lanes});
  return {
      scale,
      format.storesZero
          ? (parameters + format.scaleBytes()).as(single).load({format.lanes})
          : scale.like(format.fixedZero)};
}

/// Hands `use` the chunk that holds each four depths, and their index in it.
void StripDecoder::forEachQuad(
    Val first, int depth, function_ref<void(int, Pointer, int)> use) const {
  const int chunkDepth = format.chunkDepth();
  Pointer start =
      strip + format.headerBytes() + first / chunkDepth * format.chunkBytes();
  fetchAhead(start, int64_t{depth} / chunkDepth * format.chunkBytes());
  if (format.blocks > 1)
    fetchAhead(strip + format.paletteBytes() +
                   first / format.blockDepth * format.blockBytes(),
               1);
  for (int k = 0; k < depth; k += StripFormat::depthOfCodes)
    use(k / StripFormat::depthOfCodes,
        start + int64_t{k} / chunkDepth * format.chunkBytes(),
        k % chunkDepth / StripFormat::depthOfCodes);
}

void StripDecoder::decodeBytes(Val first, int depth,
                               function_ref<void(int, Val)> use) const {
  forEachQuad(first, depth, [&](int quad, Pointer chunk, int index) {
    Val bytes = bitcast(codeVector(chunk, 0), e.getI8Type());
    use(quad, format.bits == 8 ? bytes
                               : bytes >> int64_t{index} * format.bits &
                                     ((1 << format.bits) - 1));
  });
}

void StripDecoder::decodePairs(Val first, int depth,
                               function_ref<void(int, Val)> use) const {
  forEachQuad(first, depth, [&](int quad, Pointer chunk, int index) {
    std::array<Val, 2> pairs;
    if (format.hasIntegerPalette) {
      pairs = lookUpWords(codeVector(chunk, index), 0);
    } else {
      // One shift of each word brings a code down, and the last needs no mask.
      Val words = bitcast(codeVector(chunk, 0), e.getI16Type());
      for (int odd : {0, 1})
        pairs[odd] =
            words >> (8 * odd + index * format.bits) & ((1 << format.bits) - 1);
    }
    use(2 * quad, pairs[0]);
    use(2 * quad + 1, pairs[1]);
  });
}

void StripDecoder::decode(Val chunk, int depth,
                          function_ref<void(int, Val)> use) const {
  Pointer start = strip + format.headerBytes() + chunk * format.chunkBytes();
  fetchAhead(start, format.chunkBytes());

  Type half = e.getF16Type(), single = e.getF32Type();
  Lanes lanes{format.lanes};
  if (format.isDense()) {
    for (int k = 0; k < depth; ++k)
      use(k, (start.as(format.bits == 16 ? half : single) +
              int64_t{k} * format.lanes)
                 .load(lanes));
    return;
  }
  for (int first = 0; first < depth; first += StripFormat::depthOfCodes) {
    Vals values =
        format.lookup == Lookup::Gather && format.bits == 8
            ? loadEntries(start)
            : expand(codeVector(start, first / StripFormat::depthOfCodes));
    if (format.blocks) {
      auto [scale, zero] = scalingAt(chunk * format.chunkDepth() + first);
      for (Val &value : values)
        value = convert(
            convert((value - zero) * scale, format.isHalf ? half : single),
            single);
    }
    for (int k = first; k < std::min(depth, first + StripFormat::depthOfCodes);
         ++k)
      use(k, values[k - first]);
  }
}

} // namespace mil::codegen
