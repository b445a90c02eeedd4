//===- StripDecoder.cpp - Reads packed weights into registers -------------===//
//
// A gather is several times slower than reading dense weights, so a palette is
// split into planes of bytes, which byte shuffles look up a vector at a time.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/kernels/StripDecoder.h"

using namespace mlir;

namespace mil::codegen {

using Lookup = StripFormat::Lookup;

void describeFormat(Call &call, const StripFormat &format) {
  call.describe(format.bits, static_cast<int>(format.lookup), format.planes,
                format.tables, format.blocks, format.blockDepth,
                format.storesZero, format.fixedZero, format.isHalf);
}

StripDecoder::StripDecoder(Emitter &e, const Target &target,
                           const StripFormat &format, Pointer strip)
    : e(e), target(target), format(format), strip(strip.as(e.getI8Type())) {
  if (format.lookup != Lookup::Planes)
    return;
  int entries = target.byteLookup.entries;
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
  const ByteLookup &lookup = target.byteLookup;
  if (table.size() == 1)
    return e.intrinsic(lookup.inOneRegister, type,
                       {table[0], lookup.ignoresHighBits
                                      ? bytes
                                      : bytes & (lookup.entries - 1)});
  if (table.size() == 2 && !lookup.inTwoRegisters.empty())
    return e.intrinsic(lookup.inTwoRegisters, type,
                       {table[0], bytes, table[1]});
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

  auto words = [&](int plane) {
    return interleave(lookUp(planes[plane], codes),
                      lookUp(planes[plane + 1], codes), e.getI16Type());
  };
  std::array<Val, 2> low = words(0), high = format.planes == 4 ? words(2) : low;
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

void StripDecoder::decode(Val chunk, int depth,
                          function_ref<void(int, Val)> use) const {
  Pointer start = strip + format.headerBytes() + chunk * format.chunkBytes();
  // Hardware prefetch alone does not keep a core's share of memory busy. A
  // prefetch past the end of the weights cannot fault.
  constexpr int64_t prefetchDistance = 3072;
  for (int64_t line = 0; line < format.chunkBytes();
       line += target.caches.lineBytes)
    (start + (prefetchDistance + line)).prefetch();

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
      // Padding at the end of the depth belongs to the last block.
      Val block = e.integer(0);
      if (format.blocks > 1)
        block = min((chunk * format.chunkDepth() + first) / format.blockDepth,
                    e.integer(format.blocks - 1));
      Pointer parameters =
          strip + format.paletteBytes() + block * format.blockBytes();
      Val scale = parameters.as(format.isHalf ? half : single).load(lanes);
      Val zero = format.storesZero
                     ? (parameters + format.scaleBytes()).as(single).load(lanes)
                     : scale.like(format.fixedZero);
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
