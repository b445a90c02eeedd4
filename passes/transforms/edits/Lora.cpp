//===- Lora.cpp - Reads low-rank adapters ---------------------------------===//

#include "passes/transforms/edits/Lora.h"

#include "lib/model/Files.h"
#include "lib/reference/Product.h"
#include "passes/transforms/edits/UserFiles.h"
#include "llvm/Support/Regex.h"

#include <cmath>

using namespace mlir;
namespace json = llvm::json;

namespace mil {

Shape LoraUpdate::shape() const {
  Shape extents = down.shape();
  extents[0] = up.shape()[0];
  if (isTransposed)
    std::swap(extents[0], extents[1]);
  return extents;
}

Tensor LoraUpdate::addedTo(const Tensor &weight) const {
  using Matrix = reference::Matrix<float>;
  auto copy = [](const Tensor &tensor) {
    return tensor.dtype() == DType::Fp32 ? tensor.clone()
                                         : tensor.cast(DType::Fp32);
  };
  Tensor sum = copy(weight), left = copy(up), right = copy(down);
  for (float &value : left.as<float>())
    value *= static_cast<float>(factor);
  int64_t rank = down.shape()[0], rows = up.shape()[0];
  int64_t columns = down.size() / rank;
  Matrix a = Matrix::dense(left.as<float>().data(), rows, rank);
  Matrix b = Matrix::dense(right.as<float>().data(), rank, columns);
  float *result = sum.as<float>().data();
  if (isTransposed)
    addProduct(Matrix::dense(result, columns, rows), b.transposed(),
               a.transposed());
  else
    addProduct(Matrix::dense(result, rows, columns), a, b);
  return sum;
}

namespace {
/// What PEFT keeps beside an adapter.
struct Settings {
  std::optional<double> alpha;
  bool dividesByRoot = false;
  bool isTransposed = false;
};
} // namespace

static FailureOr<Settings> readSettings(const fs::path &path,
                                        MLIRContext *context) {
  if (!isPresent(path))
    return Settings();
  FailureOr<json::Object> config = readJsonObject(path, context);
  if (failed(config))
    return failure();
  Location loc = fileLoc(context, path);
  if (const json::Object *alphas = config->getObject("alpha_pattern");
      alphas && !alphas->empty())
    return failAt(loc, "cannot use alpha_pattern; expected one alpha, or a "
                       "tensor LAYER.alpha for each layer");
  if (StringRef kind = config->getString("peft_type").value_or("LORA");
      kind != "LORA")
    return failAt(loc, "this adapter is {}; expected LORA", kind);
  return Settings{config->getNumber("lora_alpha"),
                  config->getBoolean("use_rslora").value_or(false),
                  config->getBoolean("fan_in_fan_out").value_or(false)};
}

static LogicalResult checkPair(StringRef layer, const LoraUpdate &update,
                               Location loc) {
  const Tensor &down = update.down, &up = update.up;
  if (!down || !up)
    return failAt(loc, "'{}' has only one of its two matrices", layer);
  if (!isFloat(down.dtype()) || !isFloat(up.dtype()) || down.rank() < 2 ||
      up.rank() < 2 || down.size() == 0 || up.shape()[1] != down.shape()[0] ||
      up.size() != up.shape()[0] * up.shape()[1])
    return failAt(loc,
                  "the matrices of '{}' are {} and {}; expected floats of "
                  "[rank, In] and [Out, rank]",
                  layer, down.typeName(), up.typeName());
  return success();
}

FailureOr<WeightChanges> readLora(fs::path path, std::optional<double> alpha,
                                  double scale, MLIRContext *context) {
  if (isFolder(path))
    path /= "adapter_model.safetensors";
  Location loc = fileLoc(context, path);
  FailureOr<TensorMap> tensors = readTensors(path, context);
  if (failed(tensors))
    return failure();
  FailureOr<Settings> settings =
      readSettings(path.parent_path() / "adapter_config.json", context);
  if (failed(settings))
    return failure();

  // A matrix's name may hold the adapter's, as in `q.lora_A.default.weight`.
  llvm::Regex matrix(
      R"(^(.+)\.lora[._](embedding_)?(A|B|down|up)(\.[^.]+\.weight|\.weight|\.default)?$)");
  WeightChanges changes;
  std::map<std::string, LoraUpdate> layers;
  for (const auto &[key, tensor] : *tensors) {
    if (SmallVector<StringRef> parts; matrix.match(key, &parts)) {
      LoraUpdate &update = layers[parts[1].str()];
      Tensor &slot =
          parts[3] == "A" || parts[3] == "down" ? update.down : update.up;
      if (slot)
        return failAt(loc, "'{}' has several adapters; expected one", parts[1]);
      slot = tensor;
      update.isTransposed =
          !parts[2].empty() || (settings->isTransposed && tensor.rank() == 2);
    } else if (StringRef(key).contains(".lora") ||
               StringRef(key).contains("dora_scale")) {
      return failAt(loc, "cannot use '{}'; expected plain LoRA", key);
    } else {
      std::string name =
          llvm::Regex(R"(\.(base_layer|modules_to_save(\.default)?)\.)")
              .sub(".", key);
      changes.replacements[name] = tensor;
    }
  }
  if (layers.empty())
    return failAt(loc, "found no LoRA matrices; expected names such as "
                       "LAYER.lora_A.weight and LAYER.lora_B.weight");

  bool lacksAlpha = false;
  for (auto &[layer, update] : layers) {
    if (failed(checkPair(layer, update, loc)))
      return failure();
    std::optional<double> own = settings->alpha;
    if (auto stored = changes.replacements.extract(layer + ".alpha")) {
      if (stored.mapped().size() != 1 ||
          stored.mapped().dtype() == DType::String)
        return failAt(loc, "'{}' is not one number", stored.key());
      own = stored.mapped().getFloat(0);
    }
    lacksAlpha |= !alpha && !own;
    auto rank = static_cast<double>(update.down.shape()[0]);
    update.factor = scale * alpha.value_or(own.value_or(rank)) /
                    (settings->dividesByRoot ? std::sqrt(rank) : rank);
    if (!std::isfinite(update.factor))
      return failAt(loc, "expected a finite alpha and scale");
    // PEFT saves an embedding beside its adapter if tokens may have been added.
    if (auto base = changes.replacements.find(layer + ".weight");
        base != changes.replacements.end()) {
      if (base->second.shape() != update.shape() ||
          !isFloat(base->second.dtype()))
        return failAt(loc, "'{}' does not fit its matrices", base->first);
      base->second = update.addedTo(base->second);
    } else {
      changes.updates[layer + ".weight"] = update;
    }
  }
  if (lacksAlpha)
    emitWarning(loc, "found no alpha, so it is taken to be the rank; give "
                     "alpha=, or put adapter_config.json beside the file");
  return changes;
}

} // namespace mil
