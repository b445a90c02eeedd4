//===- LowerKernel.cpp - A kernel in the LLVM dialect ---------------------===//

#include "passes/codegen/kernels/LowerKernel.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace mil::codegen {

struct KernelLowering::Patterns {
  explicit Patterns(MLIRContext *context) : types(context), target(*context) {
    // Upstream's other polynomials lose accuracy; Functions.cpp has ours.
    RewritePatternSet inlined(context);
    populateMathPolynomialApproximationPatterns(inlined, [](StringRef name) {
      return llvm::is_contained({"exp", "expm1", "log", "log1p", "tanh"},
                                name.rsplit('.').second);
    });
#if LLVM_VERSION_MAJOR >= 22
    math::populateExpansionPatterns(inlined, {"acosh", "asinh", "atanh"});
#else
    populateExpandAcoshPattern(inlined);
    populateExpandAsinhPattern(inlined);
    populateExpandAtanhPattern(inlined);
#endif
    arith::populateCeilFloorDivExpandOpsPatterns(inlined);
    expansions = std::move(inlined);

    RewritePatternSet toLLVM(context);
    populateSCFToControlFlowConversionPatterns(toLLVM);
    cf::populateControlFlowToLLVMConversionPatterns(types, toLLVM);
    arith::populateArithToLLVMConversionPatterns(types, toLLVM);
    populateMathToLLVMConversionPatterns(types, toLLVM);
    populateVectorToLLVMConversionPatterns(types, toLLVM);
#if LLVM_VERSION_MAJOR < 22
    // There a scalar's broadcast reaches LLVM only as a `vector.splat`.
    vector::populateVectorBroadcastLoweringPatterns(toLLVM);
#endif
    conversions = std::move(toLLVM);
    target.addLegalOp<ModuleOp>();
  }

  LLVMTypeConverter types;
  LLVMConversionTarget target;
  FrozenRewritePatternSet expansions, conversions;
};

KernelLowering::KernelLowering(MLIRContext *context)
    : patterns(std::make_unique<Patterns>(context)) {}
KernelLowering::~KernelLowering() = default;

LogicalResult KernelLowering::lower(ModuleOp module) const {
  // This also drops the many constants that the emitters repeat.
  GreedyRewriteConfig config;
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setUseTopDownTraversal(true);
  if (failed(applyPatternsGreedily(module, patterns->expansions, config)))
    return failure();
  return applyFullConversion(module, patterns->target, patterns->conversions);
}

} // namespace mil::codegen
