//===- Codes.h - How a package spells element types and opsets ------------===//

#ifndef MIL_LIB_PACKAGE_CODES_H
#define MIL_LIB_PACKAGE_CODES_H

#include "lib/tensor/DType.h"
#include "llvm/ADT/StringRef.h"

namespace mil {

// The specification versions that brought what we must ask about.
constexpr int32_t firstVersionWithPrograms = 6;
constexpr int32_t firstVersionWithFp16Arrays = 7;
constexpr int32_t firstVersionWithFunctions = 9;
constexpr int32_t firstVersionWithInt8Arrays = 10;

inline int32_t firstVersionWithArraysOf(DType type) {
  return type == DType::Fp16   ? firstVersionWithFp16Arrays
         : type == DType::Int8 ? firstVersionWithInt8Arrays
                               : 0;
}

/// These codes are not those of weight.bin.
int32_t dataTypeCode(DType type);
std::optional<DType> dataTypeFromCode(int32_t code);

/// `CoreML8` is `ios18`. An opset that we do not know keeps its name.
llvm::StringRef packageOpset(llvm::StringRef textName);
llvm::StringRef textOpset(llvm::StringRef packageName);
/// The first specification version that has the opset; 0 if we do not know it.
int32_t firstVersionWithOpset(llvm::StringRef textName);

/// The `program(...)` version that Apple's compiler prints.
inline llvm::StringRef textVersion(int32_t specificationVersion) {
  return specificationVersion < firstVersionWithFunctions ? "1.0" : "1.3";
}

} // namespace mil

#endif // MIL_LIB_PACKAGE_CODES_H
