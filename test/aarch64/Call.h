//===- Call.h - One call of a plan, as two processes exchange it ----------===//
//
// Both are 64-bit and little-endian, so plain data goes as its bytes. One
// function lists each type's fields, for reading and for writing alike.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_TEST_AARCH64_CALL_H
#define MIL_TEST_AARCH64_CALL_H

#include "lib/runtime/Interpreter.h"

#include <fstream>

namespace mil::emulation {

struct Call {
  /// Its `kernels` do not travel; `kernelNames` finds them in `library`.
  runtime::Plan plan;
  std::string library;
  std::vector<std::string> kernelNames;
  unsigned threads = 1;
  int64_t maxBytes = 0, maxTrips = 0;
  std::vector<Tensor> inputs, outputs;
  std::optional<runtime::RunFailure> failure;
};

class CallFile {
public:
  static void write(const std::string &path, Call &call) {
    CallFile(path, std::ios::out).transfer(call);
  }
  static Call read(const std::string &path) {
    Call call;
    CallFile(path, std::ios::in).transfer(call);
    return call;
  }

private:
  CallFile(const std::string &path, std::ios::openmode mode)
      : file(path, mode), isReading(mode == std::ios::in) {
    file.exceptions(std::ios::failbit | std::ios::badbit);
  }

  void transferBytes(void *data, std::streamsize size) {
    if (isReading)
      file.read(static_cast<char *>(data), size);
    else
      file.write(static_cast<const char *>(data), size);
  }
  void transferEach(auto &...fields) { (transfer(fields), ...); }

  template <typename T>
  void transfer(T &value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transferBytes(&value, sizeof(T));
    } else {
      size_t size = value.size();
      transfer(size);
      value.resize(size);
      // Through a copy, since `vector<bool>` has no references.
      for (auto &&place : value) {
        typename T::value_type element = place;
        transfer(element);
        place = element;
      }
    }
  }
  void transfer(Tensor &tensor) {
    DType type = tensor.dtype();
    Shape shape = tensor.shape();
    transferEach(type, shape);
    if (isReading)
      tensor = Tensor(type, shape);
    transferBytes(tensor.bytes(), tensor.byteSize());
  }
  void transfer(runtime::Launch &launch) {
    transferEach(launch.kernel, launch.arguments, launch.items, launch.cycles);
  }
  void transfer(runtime::Plan::Port &port) {
    transferEach(port.type, port.slot, port.extents, port.isFlexible,
                 port.finalSlot);
  }
  void transfer(runtime::Plan::Constant &constant) {
    transferEach(constant.slot, constant.value);
  }
  void transfer(Call &call) {
    runtime::Plan &plan = call.plan;
    transferEach(plan.steps, plan.launches, plan.registers, plan.slotCount,
                 plan.scratchBytes, plan.constants, plan.inputs, plan.outputs,
                 call.library, call.kernelNames, call.threads, call.maxBytes,
                 call.maxTrips, call.inputs, call.outputs, call.failure);
  }

  std::fstream file;
  bool isReading;
};

} // namespace mil::emulation

#endif // MIL_TEST_AARCH64_CALL_H
