//===- Outputs.cpp - The files that --outputs names -----------------------===//

#include "tools/mil-run/Outputs.h"

#include "lib/support/Status.h"
#include "lib/tensor/Image.h"
#include "lib/tensor/ImageFormats.h"
#include "lib/tensor/Npz.h"
#include "tools/common/CommandLine.h"
#include "tools/mil-run/Destinations.h"
#include "tools/mil-run/TextFile.h"

namespace fs = std::filesystem;

namespace mil {

using Encoder = absl::StatusOr<std::string> (*)(const Tensor &);

/// The outputs that the model calls images, or else its only output.
static std::vector<Port> picturesOf(const Engine &engine) {
  std::vector<Port> images = engine.outputs();
  if (images.size() > 1)
    std::erase_if(images, [](const Port &port) {
      return port.feature.kind != FeatureKind::Image;
    });
  return images;
}

static absl::Status writePicture(const Port &port, const Tensor &planes,
                                 Encoder encode, const fs::path &path) {
  ColorSpace space = port.feature.colorSpace;
  absl::StatusOr<Tensor> pixels = toPixels(
      planes, space == ColorSpace::Bgr ? PixelOrder::Bgr : PixelOrder::Rgb);
  absl::StatusOr<std::string> bytes =
      pixels.ok() ? encode(*pixels) : pixels.status();
  if (!bytes.ok())
    return invalid("cannot write '{}' to '{}': {}", port.name(), path.native(),
                   messageOf(bytes.status()));
  if (space == ColorSpace::None || space == ColorSpace::GrayFp16)
    reportWarning(fmt::format("the model does not call '{}' an 8-bit image; "
                              "its numbers are taken as pixels from 0 to 255",
                              port.name()));
  return writeText(path, *bytes);
}

absl::Status writeOutputs(const Flags &flags, const Engine &engine,
                          const TensorMap &outputs) {
  fs::path path = flags.outputs;
  std::string extension = llvm::StringRef(path.extension().native()).lower();
  if (!llvm::is_contained({".png", ".jpg", ".jpeg"}, extension))
    return writeNpz(path, outputs);

  std::vector<Port> pictures = picturesOf(engine);
  if (pictures.empty())
    return invalid("cannot write '{}': no output of the model is an image; "
                   "expected a name that ends in .npz",
                   path.native());
  for (const Port &port : pictures) {
    fs::path own = path;
    if (pictures.size() > 1) {
      std::string name = port.name();
      llvm::replace(name, '/', '_');
      own.replace_extension(name + path.extension().native());
    }
    MIL_RETURN_IF_ERROR(checkNotAnInput(flags, own));
    MIL_RETURN_IF_ERROR(
        writePicture(port, outputs.at(port.name()),
                     extension == ".png" ? encodePng : encodeJpeg, own));
  }
  for (const auto &[name, array] : outputs)
    if (!findPort(pictures, name))
      reportWarning(
          fmt::format("'{}' is not an image, so it is not written", name));
  return absl::OkStatus();
}

} // namespace mil
