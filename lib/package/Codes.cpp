//===- Codes.cpp - How a package spells element types and opsets ----------===//

#include "lib/package/Codes.h"

namespace mil {
namespace {

constexpr std::pair<DType, int32_t> dataTypes[] = {
    {DType::Bool, 1},    {DType::String, 2},  {DType::Fp16, 10},
    {DType::Fp32, 11},   {DType::Fp64, 12},   {DType::Bf16, 13},
    {DType::Int8, 21},   {DType::Int16, 22},  {DType::Int32, 23},
    {DType::Int64, 24},  {DType::Int4, 25},   {DType::UInt8, 31},
    {DType::UInt16, 32}, {DType::UInt32, 33}, {DType::UInt64, 34},
    {DType::UInt4, 35},  {DType::UInt2, 36},  {DType::UInt1, 37},
    {DType::UInt6, 38},  {DType::UInt3, 39},  {DType::Fp8E4M3, 40},
    {DType::Fp8E5M2, 41}};

struct OpsetNames {
  llvm::StringLiteral text;
  llvm::StringLiteral package;
  int32_t version;
};

constexpr OpsetNames opsets[] = {{"ios15", "CoreML5", 6},
                                 {"ios16", "CoreML6", 7},
                                 {"ios17", "CoreML7", 8},
                                 {"ios18", "CoreML8", 9},
                                 {"ios19", "CoreML9", 10}};

} // namespace

int32_t dataTypeCode(DType type) {
  for (auto [candidate, code] : dataTypes)
    if (candidate == type)
      return code;
  return 0;
}

std::optional<DType> dataTypeFromCode(int32_t code) {
  for (auto [type, candidate] : dataTypes)
    if (candidate == code)
      return type;
  return std::nullopt;
}

llvm::StringRef packageOpset(llvm::StringRef textName) {
  for (const OpsetNames &opset : opsets)
    if (opset.text == textName)
      return opset.package;
  return textName;
}

llvm::StringRef textOpset(llvm::StringRef packageName) {
  for (const OpsetNames &opset : opsets)
    if (opset.package == packageName)
      return opset.text;
  return packageName;
}

int32_t firstVersionWithOpset(llvm::StringRef textName) {
  for (const OpsetNames &opset : opsets)
    if (opset.text == textName)
      return opset.version;
  return 0;
}

} // namespace mil
