//===- Module.cpp - The extension module mil_mlir._core -------------------===//
//
// A thin layer over lib/engine; mil_mlir/_core.pyi lists it, and the package's
// Python gives it its manners. This folder alone throws, as that is how
// nanobind raises, and no exception passes through other code.
//
//===----------------------------------------------------------------------===//

#include "lib/engine/Engine.h"
#include "lib/engine/Parts.h"
#include "lib/engine/Step.h"
#include "lib/engine/report/Formatting.h"
#include "lib/engine/report/Reports.h"
#include "lib/model/RandomWeights.h"
#include "lib/python/Arrays.h"
#include "lib/python/Calls.h"
#include "lib/python/Graph.h"
#include "lib/python/Rules.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/tensor/Image.h"
#include "passes/Passes.h"
#include "passes/analysis/Statistics.h"
#include "passes/lint/Lint.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace mil::python {
namespace {

using ModelPointer = std::shared_ptr<LoadedModel>;
using Strings = std::vector<std::string>;

void useModel(LoadedModel &loaded, function_ref<LogicalResult(Model &)> work) {
  unlocked([&] { return loaded.use(work); });
}

void useEachProgram(LoadedModel &loaded,
                    function_ref<LogicalResult(ModuleOp)> work) {
  useModel(loaded, [&](Model &model) {
    return success(llvm::all_of(model.programs(), [&](ModuleOp program) {
      return succeeded(work(program));
    }));
  });
}

/// Collects a report of each program, as its JSON and its text.
nb::list reportOnPrograms(
    LoadedModel &loaded,
    function_ref<LogicalResult(ModuleOp, raw_ostream &json, raw_ostream &text)>
        print) {
  std::vector<std::array<std::string, 2>> printed;
  useEachProgram(loaded, [&](ModuleOp program) {
    auto &strings = printed.emplace_back();
    llvm::raw_string_ostream json(strings[0]), text(strings[1]);
    return print(program, json, text);
  });
  nb::list reports;
  for (const auto &[json, text] : printed)
    reports.append(nb::make_tuple(json, toString(text)));
  return reports;
}

template <typename Report>
nb::object spellReport(const Report &report) {
  return nb::make_tuple(spellJson(toJson(report)), toString(toText(report)));
}

void bindModel(nb::module_ &module) {
  nb::class_<LoadedModel>(module, "Model")
      .def_static("load",
                  [](const std::filesystem::path &path) {
                    return unlocked([&] { return LoadedModel::load(path); });
                  })
      .def_static(
          "from_text",
          [](const std::string &text, const std::filesystem::path &folder) {
            return unlocked([&] { return LoadedModel::load(text, folder); });
          })
      .def("copy",
           [](LoadedModel &self) {
             return unlocked([&] {
               return self.edited([](Model &) { return success(); });
             });
           })
      .def("split",
           [](LoadedModel &self, unsigned parts, uint64_t maxBytes,
              bool sharesStates) {
             return unlocked([&] {
               return splitModel(self, {parts, maxBytes, sharesStates});
             });
           })
      .def("function_names",
           [](LoadedModel &self) {
             Strings names;
             useEachProgram(self, [&](ModuleOp program) {
               for (auto function : program.getOps<func::FuncOp>())
                 names.push_back(function.getName().str());
               return success();
             });
             return names;
           })
      .def("after_passes",
           [](LoadedModel &self, const std::string &pipeline) {
             std::string text;
             llvm::raw_string_ostream reports(text);
             ModelPointer result =
                 unlocked([&] { return self.afterPasses(pipeline, reports); });
             return nb::make_tuple(result, toString(text));
           })
      .def("save",
           [](LoadedModel &self, const std::filesystem::path &path) {
             useModel(self, [&](Model &model) { return model.save(path); });
           })
      .def("save_onnx",
           [](LoadedModel &self, const std::filesystem::path &path,
              const EngineOptions &options, OnnxPrecision precision,
              bool fusableWeights, bool externalData) {
             useModel(self, [&](Model &model) {
               return model.save(path, {options.function, precision,
                                        fusableWeights, externalData});
             });
           })
      .def("text",
           [](LoadedModel &self, bool mlir) {
             std::string text;
             llvm::raw_string_ostream stream(text);
             useModel(self, [&](Model &model) {
               return model.print(stream,
                                  mlir ? TextFormat::Mlir : TextFormat::Mil);
             });
             return toString(text);
           })
      .def("check_function",
           [](LoadedModel &self, const std::string &name) {
             useEachProgram(self, [&](ModuleOp program) {
               return success(selectFunction(program, name) != nullptr);
             });
           })
      .def("fill_random_weights",
           [](LoadedModel &self, uint64_t seed) {
             useEachProgram(self, [&](ModuleOp program) {
               return fillRandomWeights(program, seed);
             });
           })
      .def("statistics",
           [](LoadedModel &self) {
             return reportOnPrograms(
                 self,
                 [](ModuleOp program, raw_ostream &json, raw_ostream &text) {
                   Statistics statistics = collectStatistics(program);
                   printStatisticsAsJson(statistics, json);
                   printStatistics(statistics, text);
                   return success();
                 });
           })
      .def("lint", [](LoadedModel &self, const std::string &chip,
                      const Strings &rules, const Strings &skip,
                      const std::vector<nb::dict> &samples) {
        LintOptions options{chip, rules, skip};
        for (auto [index, arrays] : llvm::enumerate(samples))
          options.samples.push_back(
              {fmt::format("sample {}", index), toTensors(arrays)});
        return reportOnPrograms(self, [&](ModuleOp program, raw_ostream &json,
                                          raw_ostream &text) {
          FailureOr<LintReport> report = lintForNeuralEngine(program, options);
          if (failed(report))
            return failure();
          printLintReportAsJson(*report, json);
          printLintReport(*report, /*places=*/2, text);
          return success();
        });
      });
}

void bindPorts(nb::module_ &module) {
  nb::enum_<FeatureKind>(module, "Kind")
      .value("array", FeatureKind::Array)
      .value("image", FeatureKind::Image)
      .value("state", FeatureKind::State)
      .value("int64", FeatureKind::Int64)
      .value("double", FeatureKind::Double)
      .value("string", FeatureKind::String)
      .value("dictionary", FeatureKind::Dictionary)
      .value("sequence", FeatureKind::Sequence)
      .value("unknown", FeatureKind::Unknown);

  nb::enum_<ColorSpace>(module, "Colors")
      .value("none", ColorSpace::None)
      .value("gray", ColorSpace::Gray)
      .value("rgb", ColorSpace::Rgb)
      .value("bgr", ColorSpace::Bgr)
      .value("gray_fp16", ColorSpace::GrayFp16);

  nb::class_<Port>(module, "Port")
      .def("colors", [](const Port &self) { return self.feature.colorSpace; })
      .def("described_type",
           [](const Port &self) {
             return toNumpyType(self.feature.dtype.value_or(self.dtype));
           })
      .def("describe",
           [](const Port &self) {
             const Feature &feature = self.feature;
             std::vector<Shape> ranges;
             for (auto [lower, upper] : feature.shapes.ranges)
               ranges.push_back({lower, upper});
             return nb::make_tuple(toString(self.name()), feature.kind,
                                   toNumpyType(self.dtype), self.shape,
                                   self.usualShape(), feature.shapes.enumerated,
                                   ranges, feature.optional);
           })
      .def("from_pixels",
           [](const Port &self, nb::handle pixels) {
             return toArray(
                 check(self.fromPixels(toTensor(self.name(), pixels))));
           })
      .def("from_picture",
           [](const Port &self, const std::filesystem::path &path) {
             return toArray(unlocked([&] {
               absl::StatusOr<Tensor> pixels = readImage(path);
               return pixels.ok() ? self.fromPixels(*pixels) : pixels;
             }));
           })
      .def("to_pixels",
           [](const Port &self, nb::handle planes) {
             bool isBgr = self.feature.colorSpace == ColorSpace::Bgr;
             return toArray(
                 check(toPixels(toTensor(self.name(), planes),
                                isBgr ? PixelOrder::Bgr : PixelOrder::Rgb)));
           })
      .def("random_value", [](const Port &self, uint64_t seed) {
        return toArray(check(self.randomValue(seed)));
      });
}

/// `options`, for an engine that has its ports but compiles nothing.
EngineOptions withoutCompiling(EngineOptions options) {
  struct Idle : Executable {
    FailureOr<std::vector<Tensor>> run(ArrayRef<Tensor>) override {
      return failure();
    }
  };
  options.compiler = [](func::FuncOp, Precision) {
    return FailureOr<std::unique_ptr<Executable>>(std::make_unique<Idle>());
  };
  return options;
}

void bindEngine(nb::module_ &module) {
  nb::enum_<Precision>(module, "Precision")
      .value("fp32", Precision::Fp32)
      .value("fp16", Precision::Fp16)
      .value("fast", Precision::Fast);
  nb::enum_<OnnxPrecision>(module, "OnnxPrecision")
      .value("declared", OnnxPrecision::Declared)
      .value("fp32", OnnxPrecision::Fp32);
  nb::enum_<Backend>(module, "Backend")
      .value("jit", Backend::Jit)
      .value("reference", Backend::Reference);

  nb::class_<EngineOptions>(module, "Options")
      .def("__init__",
           [](EngineOptions *self, const std::string &function, Backend backend,
              Precision precision, unsigned threads, const Strings &dump) {
             new (self)
                 EngineOptions{function, backend, {precision, threads}, dump};
           })
      .def_ro("function", &EngineOptions::function)
      .def("with_function",
           [](EngineOptions self, const std::string &function) {
             self.function = function;
             return self;
           })
      .def("without_compiling", withoutCompiling);

  nb::class_<State>(module, "State")
      .def("read",
           [](const State &self, const std::string &name) {
             auto found = self.values().find(name);
             if (found == self.values().end())
               check(invalid("the model has no state '{}'", name));
             return toArray(found->second.clone());
           })
      .def("write", [](State &self, const nb::dict &values) {
        check(self.write(toTensors(values)));
      });

  nb::class_<Engine>(module, "Engine")
      .def_static(
          "create",
          [](const Engine::Models &parts, const EngineOptions &options) {
            return unlocked([&] { return Engine::create(parts, options); });
          })
      .def("inputs", &Engine::inputs, nb::rv_policy::copy)
      .def("states", &Engine::states, nb::rv_policy::copy)
      .def("outputs", &Engine::outputs, nb::rv_policy::copy)
      .def("make_state",
           [](const Engine &self) { return check(self.makeState()); })
      .def(
          "predict",
          [](const Engine &self, const nb::dict &arrays, State *state,
             bool copyOutputs) {
            TensorMap inputs = toTensors(arrays);
            nb::dict outputs;
            for (const auto &[name, tensor] :
                 unlocked([&] { return self.predict(inputs, state); }))
              outputs[toString(name)] =
                  toArray(copyOutputs ? tensor.clone() : tensor);
            return outputs;
          },
          nb::arg(), nb::arg().none(), nb::arg());
}

std::vector<Sample> makeSamples(const Engine &ports,
                                const std::vector<nb::dict> &arrays) {
  std::vector<Sample> samples;
  for (const nb::dict &given : arrays)
    samples.push_back(check(makeSample(ports, toTensors(given))));
  return samples;
}

void bindChecks(nb::module_ &module) {
  module.def("drift", [](const Engine::Models &parts,
                         const EngineOptions &options, const Engine &ports,
                         const std::vector<nb::dict> &arrays, double tolerance,
                         unsigned calls) {
    std::vector<Sample> samples = makeSamples(ports, arrays);
    return spellReport(unlocked([&] {
      return reportDrift(parts, options,
                         {samples.size(),
                          [&](size_t index) { return samples[index]; },
                          tolerance, calls});
    }));
  });
  module.def("compare", [](const Engine::Models &baseline,
                           const Engine::Models &other,
                           const EngineOptions &options, const Engine &ports,
                           const std::vector<nb::dict> &arrays,
                           double tolerance, bool innerValues,
                           const Strings &logits) {
    std::vector<Sample> samples = makeSamples(ports, arrays);
    CompareRequest request{samples.size(),
                           [&](size_t index) { return samples[index]; },
                           tolerance, innerValues, logits};
    Comparison comparison = unlocked(
        [&] { return compareModels(baseline, other, options, request); });
    return nb::make_tuple(spellReport(comparison),
                          toString(toHtml(comparison, "Two models compared")));
  });
}

void bindLimits(nb::module_ &module) {
  nb::class_<Limits>(module, "Limits")
      .def_rw("max_nesting", &Limits::nesting)
      .def_rw("max_ops", &Limits::ops)
      .def_rw("max_allocation", &Limits::allocationBytes)
      .def_rw("max_loop_trips", &Limits::loopTrips);
  module.def("limits", limits, nb::rv_policy::reference);
}

} // namespace
} // namespace mil::python

NB_MODULE(_core, module) {
  using namespace mil::python;
  mil::registerPasses();
  watchThreads();
  module.attr("version") = MIL_VERSION;
  nb::exception<Error>(module, "Error").attr("__module__") = "mil_mlir";
  bindModel(module);
  bindPorts(module);
  bindEngine(module);
  bindChecks(module);
  bindLimits(module);
  bindGraph(module);
  bindRules(module);
}
