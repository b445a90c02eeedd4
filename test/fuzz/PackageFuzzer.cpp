//===- PackageFuzzer.cpp - Fuzzes the readers of containers ---------------===//
//
// The input is one file of a container, told by how it starts: a package's
// manifest, a compiled model's coremldata.bin or metadata.json, or else a
// package's protobuf.
//
//===----------------------------------------------------------------------===//

#include "lib/model/Model.h"
#include "test/fuzz/Harness.h"

using namespace mil;

static constexpr std::string_view manifest = R"({
  "fileFormatVersion": "1.0.0",
  "itemInfoEntries": {"A": {"author": "com.apple.CoreML", "description": "",
    "name": "model.mlmodel", "path": "com.apple.CoreML/model.mlmodel"}},
  "rootModelIdentifier": "A"
})";

static constexpr std::string_view program =
    "program(1.3) { func main<ios18>(tensor<fp32, [?]> x) {"
    "tensor<fp32, [?]> y = relu(x = x); } -> (y); }";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view input = fuzz::begin(data, size);
  fuzz::Folder folder;
  bool isMetadata = input.starts_with('[');
  bool isCompiled = isMetadata || input.starts_with("\xf6\x01");
  if (isCompiled) {
    folder.write("in.mlmodelc/model.mil", program);
    folder.write(isMetadata ? "in.mlmodelc/metadata.json"
                            : "in.mlmodelc/coremldata.bin",
                 input);
  } else {
    folder.write("in.mlpackage/Manifest.json",
                 input.starts_with('{') ? input : manifest);
    folder.write("in.mlpackage/Data/com.apple.CoreML/model.mlmodel", input);
  }

  std::string messages;
  llvm::raw_string_ostream os(messages);
  std::unique_ptr<Model> model =
      Model::load(folder / (isCompiled ? "in.mlmodelc" : "in.mlpackage"),
                  {.diagnostics = &os});
  if (!model || failed(model->save(
                    folder / (size % 2 ? "out.mlpackage" : "out.mlmodelc"))))
    fuzz::require(!messages.empty(),
                  "the model was refused without a message\n");
  return 0;
}
