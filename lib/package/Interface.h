//===- Interface.h - What a model says of its inputs and outputs ----------===//
//
// Core ML keeps more about a feature than MIL does: that a tensor is an image,
// that an input is optional, which output is a class label. These are those
// facts as plain data, so that their users need no protobuf.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_PACKAGE_INTERFACE_H
#define MIL_LIB_PACKAGE_INTERFACE_H

#include "lib/tensor/Shapes.h"

#include <optional>
#include <string>
#include <vector>

namespace mil {

enum class FeatureKind : uint8_t {
  Array,
  Image,
  State,
  Int64,
  Double,
  String,
  Dictionary,
  Sequence,
  Unknown
};

enum class ColorSpace : uint8_t { None, Gray, Rgb, Bgr, GrayFp16 };

struct Feature {
  std::string name;
  FeatureKind kind = FeatureKind::Array;
  /// Of an array or a state. Core ML casts where the program's type differs.
  std::optional<DType> dtype;
  /// Core ML has no arrays of rank 0, so a program's scalar is `[1]` here.
  Shapes shapes;
  ColorSpace colorSpace = ColorSpace::None;
  /// An optional array that is left out is filled with `defaultValue`.
  bool optional = false;
  double defaultValue = 0;
};

/// The features of a function, a stage or a pipeline.
struct Interface {
  std::vector<Feature> inputs;
  std::vector<Feature> outputs;
  std::vector<Feature> states;
  /// A classifier's outputs; empty for any other model.
  std::string predictedFeatureName;
  std::string predictedProbabilitiesName;
};

/// The stage that detectors end in. Boxes are `[centre x, centre y, width,
/// height]`, with a row of class confidences each.
struct NmsParameters {
  /// Whether a box suppresses only those whose best class is its own.
  bool perClass = false;
  double iouThreshold = 0;
  double confidenceThreshold = 0;
  std::string confidenceInput;
  std::string coordinatesInput;
  /// Inputs that override the thresholds; empty if there are none.
  std::string iouThresholdInput;
  std::string confidenceThresholdInput;
  std::string confidenceOutput;
  std::string coordinatesOutput;
  std::vector<std::string> stringLabels;
  std::vector<int64_t> integerLabels;
};

} // namespace mil

#endif // MIL_LIB_PACKAGE_INTERFACE_H
