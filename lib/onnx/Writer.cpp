//===- Writer.cpp - From a graph to an ONNX file --------------------------===//
//
// Protobuf would hold every weight in memory at once. So it serialises all but
// their elements, and those are streamed as the last field of their messages.
//
//===----------------------------------------------------------------------===//

#include "lib/onnx/Writer.h"

#include "dialect/Constants.h"
#include "lib/onnx/Onnx.pb.h"
#include "lib/package/Report.h"
#include "lib/support/Interrupt.h"
#include "lib/weights/WeightStore.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/LEB128.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace mil::onnx {

/// The one that came with our opset.
constexpr int64_t irVersion = 10;
/// Tensors up to this size stay in the model, where shape inference sees them.
constexpr int64_t largestInline = 1024;
/// Runtimes map external data that starts on a page.
constexpr uint64_t externalAlignment = 4096;

std::optional<int32_t> codeOf(DType type) {
  static constexpr std::pair<DType, int32_t> codes[] = {
      {DType::Fp32, 1},    {DType::UInt8, 2},  {DType::Int8, 3},
      {DType::UInt16, 4},  {DType::Int16, 5},  {DType::Int32, 6},
      {DType::Int64, 7},   {DType::String, 8}, {DType::Bool, 9},
      {DType::Fp16, 10},   {DType::Fp64, 11},  {DType::UInt32, 12},
      {DType::UInt64, 13}, {DType::Bf16, 16},  {DType::UInt4, 21},
      {DType::Int4, 22}};
  for (auto [candidate, code] : codes)
    if (candidate == type)
      return code;
  return std::nullopt;
}

static void set(proto::Entry &entry, const std::string &key,
                const std::string &value) {
  entry.set_key(key);
  entry.set_value(value);
}

/// What comes before the `size` bytes of a field that is a message or a string.
static std::string fieldStart(unsigned number, uint64_t size) {
  constexpr unsigned lengthDelimited = 2;
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  llvm::encodeULEB128(number << 3 | lengthDelimited, stream);
  llvm::encodeULEB128(size, stream);
  return bytes;
}

namespace {

/// Makes the message of a graph, without its initializers and dead nodes.
class Encoder {
public:
  explicit Encoder(const Graph &graph)
      : live(graph.names.size()), names(graph.names.size()) {
    markLive(graph.main);
    for (auto claim :
         {Graph::Name::Interface, Graph::Name::Suggested, Graph::Name::Derived})
      for (unsigned id : live.set_bits())
        if (graph.names[id].claim == claim)
          names[id] = unique(graph.names[id].text);
  }

  bool isLive(int id) const { return live[id]; }
  const std::string &nameOf(int id) const { return names[id]; }

  void encode(const Body &body, const std::string &name,
              proto::Graph &message) const {
    message.set_name(name);
    for (const Port &port : body.inputs)
      encode(port, *message.add_inputs());
    for (const Port &port : body.outputs)
      encode(port, *message.add_outputs());
    for (const Node &node : body.nodes)
      if (isLive(node.outputs.front()))
        encode(node, *message.add_nodes());
  }

private:
  void markLive(const Body &body) {
    for (const Port &port : llvm::concat<const Port>(body.inputs, body.outputs))
      live.set(port.wire.id);
    for (const Node &node : llvm::reverse(body.nodes)) {
      if (llvm::none_of(node.outputs, [&](int id) { return isLive(id); }))
        continue;
      for (int id : llvm::concat<const int>(node.inputs, node.outputs))
        if (id >= 0)
          live.set(id);
      for (const Setting &setting : node.settings)
        if (auto *inner = std::get_if<std::shared_ptr<Body>>(&setting.value))
          markLive(**inner);
    }
  }

  std::string unique(const std::string &wanted) {
    std::string name = wanted;
    while (!taken.insert(name).second)
      name = fmt::format("{}_{}", wanted, ++suffixes[wanted]);
    return name;
  }

  void encode(const Port &port, proto::Port &message) const {
    message.set_name(nameOf(port.wire.id));
    if (!port.summary.empty())
      message.set_summary(port.summary);
    proto::Type *type = message.mutable_type();
    if (port.isImage)
      type->set_denotation("IMAGE");
    if (port.isSequence)
      type = type->mutable_sequence()->mutable_element();
    type->mutable_array()->set_element_type(*codeOf(port.wire.type));
    if (!port.shape)
      return;
    proto::Type::Shape &shape = *type->mutable_array()->mutable_shape();
    for (const Dimension &dimension : *port.shape) {
      proto::Type::Extent &extent = *shape.add_extents();
      if (dimension.size >= 0)
        extent.set_size(dimension.size);
      else if (!dimension.name.empty())
        extent.set_name(dimension.name);
    }
  }

  void encode(const Node &node, proto::Node &message) const {
    message.set_kind(node.kind);
    message.set_name(nameOf(node.outputs.front()));
    for (int id : node.inputs)
      message.add_inputs(id < 0 ? "" : nameOf(id));
    for (int id : node.outputs)
      message.add_outputs(nameOf(id));
    for (const Setting &setting : node.settings)
      encode(setting, *message.add_attributes());
  }

  void encode(const Setting &setting, proto::Attribute &message) const {
    using Kind = proto::Attribute;
    message.set_name(setting.name);
    std::visit(llvm::makeVisitor(
                   [&](int64_t value) {
                     message.set_kind(Kind::INTEGER);
                     message.set_integer(value);
                   },
                   [&](float value) {
                     message.set_kind(Kind::REAL);
                     message.set_real(value);
                   },
                   [&](const std::string &value) {
                     message.set_kind(Kind::TEXT);
                     message.set_text(value);
                   },
                   [&](const std::vector<int64_t> &values) {
                     message.set_kind(Kind::INTEGERS);
                     message.mutable_integers()->Add(values.begin(),
                                                     values.end());
                   },
                   [&](const std::vector<float> &values) {
                     message.set_kind(Kind::REALS);
                     message.mutable_reals()->Add(values.begin(), values.end());
                   },
                   [&](const std::vector<std::string> &values) {
                     message.set_kind(Kind::TEXTS);
                     message.mutable_texts()->Add(values.begin(), values.end());
                   },
                   [&](const std::shared_ptr<Body> &body) {
                     message.set_kind(Kind::GRAPH);
                     encode(*body, setting.name, *message.mutable_graph());
                   }),
               setting.value);
  }

  llvm::BitVector live;
  std::vector<std::string> names;
  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> suffixes;
};

/// Bytes, and then the elements of an initializer, if there is one.
struct Piece {
  std::string start;
  const Initializer *elements = nullptr;

  uint64_t elementBytes() const {
    return elements ? byteSize(elements->type, elementCount(elements->shape))
                    : 0;
  }
};

/// The contents of a file.
struct Pieces {
  void add(Piece piece) {
    size += piece.start.size() + piece.elementBytes();
    all.push_back(std::move(piece));
  }

  std::vector<Piece> all;
  uint64_t size = 0;
};

/// An initializer that is too large for its message to hold it.
struct Weight {
  proto::Tensor message;
  const Initializer *elements;
};

} // namespace

/// A piece that is one initializer of a graph, elements included.
static Piece inlined(const Weight &weight) {
  Piece piece{weight.message.SerializeAsString(), weight.elements};
  uint64_t size = piece.elementBytes();
  piece.start += fieldStart(proto::Tensor::kDataFieldNumber, size);
  piece.start.insert(0, fieldStart(proto::Graph::kInitializersFieldNumber,
                                   piece.start.size() + size));
  return piece;
}

static Pieces layOut(const proto::Model &model, const proto::Graph &graph,
                     ArrayRef<Weight> weights) {
  Pieces inner, file;
  inner.add({graph.SerializeAsString()});
  for (const Weight &weight : weights)
    inner.add(inlined(weight));
  file.add({model.SerializeAsString() +
            fieldStart(proto::Model::kGraphFieldNumber, inner.size)});
  for (Piece &piece : inner.all)
    file.add(std::move(piece));
  return file;
}

/// Gives the side file, and adds to `graph` where each weight lies in it.
static Pieces layOutExternal(ArrayRef<Weight> weights, const fs::path &name,
                             proto::Graph &graph) {
  Pieces file;
  for (const Weight &weight : weights) {
    uint64_t offset = llvm::alignTo(file.size, externalAlignment);
    file.add({std::string(offset - file.size, '\0'), weight.elements});
    proto::Tensor &message = *graph.add_initializers() = weight.message;
    message.set_is_external(true);
    set(*message.add_place(), "location", name);
    set(*message.add_place(), "offset", std::to_string(offset));
    set(*message.add_place(), "length", std::to_string(file.size - offset));
  }
  return file;
}

static LogicalResult stream(const Pieces &pieces, llvm::raw_fd_ostream &out,
                            Location loc) {
  for (const Piece &piece : pieces.all) {
    if (out.has_error())
      break;
    if (isInterrupted())
      return emitError(loc, interruptedMessage);
    out << piece.start;
    if (!piece.elements)
      continue;
    FailureOr<Tensor> tensor = piece.elements->read();
    if (failed(tensor))
      return failure();
    out.write(reinterpret_cast<const char *>(tensor->bytes()),
              piece.elementBytes());
    weightsOf(loc.getContext()).release(*tensor);
  }
  return success();
}

static LogicalResult save(const Pieces &pieces, const fs::path &path,
                          Location loc) {
  std::error_code error;
  llvm::raw_fd_ostream out(path.native(), error);
  if (error)
    return failAt(loc, "cannot write: {}", error.message());
  LogicalResult streamed = stream(pieces, out, loc);
  out.close();
  error = out.error();
  out.clear_error();
  return error ? failAt(loc, "cannot write: {}", error.message()) : streamed;
}

static proto::Model encodeHeader(const Header &header) {
  proto::Model model;
  model.set_ir_version(irVersion);
  model.set_producer("mil-mlir");
  model.set_producer_version(MIL_VERSION);
  if (!header.summary.empty())
    model.set_summary(header.summary);
  proto::Model::Opset &opset = *model.add_opsets();
  opset.set_domain("");
  opset.set_version(opsetVersion);
  for (const auto &[key, value] : header.properties)
    set(*model.add_properties(), key, value);
  return model;
}

FailureOr<bool> write(const Graph &graph, const Header &header,
                      const fs::path &file, const fs::path &data,
                      bool prefersExternal, Location loc) {
  Encoder encoder(graph);
  proto::Graph main;
  encoder.encode(graph.main, header.graphName, main);
  std::vector<Weight> weights;
  for (const auto &[id, initializer] : graph.initializers) {
    if (!encoder.isLive(id))
      continue;
    proto::Tensor message;
    message.set_name(encoder.nameOf(id));
    message.set_element_type(*codeOf(initializer.type));
    message.mutable_shape()->Add(initializer.shape.begin(),
                                 initializer.shape.end());
    if (byteSize(initializer.type, elementCount(initializer.shape)) >
        largestInline) {
      weights.push_back({std::move(message), &initializer});
      continue;
    }
    FailureOr<Tensor> tensor = initializer.read();
    if (failed(tensor))
      return failure();
    if (initializer.type == DType::String)
      for (const std::string &text : tensor->as<std::string>())
        message.add_strings(text);
    else
      message.set_data(tensor->bytes(), tensor->byteSize());
    *main.add_initializers() = std::move(message);
  }

  // Readers refuse a message of 2 GB, and some one that is a little smaller.
  constexpr uint64_t largestMessage = INT32_MAX - (1 << 20);
  proto::Model model = encodeHeader(header);
  Pieces pieces = layOut(model, main, weights);
  bool isExternal =
      !weights.empty() && (prefersExternal || pieces.size > largestMessage);
  if (isExternal) {
    if (failed(save(layOutExternal(weights, data.filename(), main), data, loc)))
      return failure();
    pieces = layOut(model, main, {});
  }
  if (failed(save(pieces, file, loc)))
    return failure();
  return isExternal;
}

} // namespace mil::onnx
