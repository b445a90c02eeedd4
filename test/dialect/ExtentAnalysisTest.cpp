//===- ExtentAnalysisTest.cpp - Extents as expressions of the inputs' -----===//

#include "dialect/extents/ExtentAnalysis.h"

#include "dialect/Builder.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "fmt/ranges.h"
#include "lib/text/Text.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace mil {
namespace {

Shapes ranged(std::vector<ExtentRange> ranges) {
  Shapes shapes{.ranges = ranges};
  for (ExtentRange range : ranges)
    shapes.usual.push_back(range.lower);
  return shapes;
}

class ExtentAnalysisTest : public testing::Test {
protected:
  /// The body's output is `y`.
  void analyze(StringRef inputs, const FlexibleShapes &shapes, StringRef body,
               ExtentOptions options = {}) {
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(
        llvm::MemoryBuffer::getMemBufferCopy(fmt::format(
            "program(1.3) {{ func main<ios18>({}) {{ {} }} -> (y); }}", inputs,
            body)),
        {});
    program = importMIL(sources, &context);
    ASSERT_TRUE(program);
    auto function = *program->getOps<func::FuncOp>().begin();
    setFlexibleShapes(function, shapes);
    analysis.emplace(function, options);
  }

  Value find(StringRef name) {
    Value found;
    program->walk([&](Operation *op) {
      for (Value result : op->getResults())
        if (nameOf(result) == name)
          found = result;
    });
    return found;
  }
  std::string spell(const Exprs &exprs) {
    std::vector<std::string> words;
    for (AffineExpr expr : exprs)
      words.push_back(analysis->spell(expr));
    return fmt::format("{}", fmt::join(words, ", "));
  }
  std::string extents(StringRef name) {
    return spell(analysis->extentsOf(find(name)));
  }
  std::string elements(StringRef name) {
    return spell(analysis->elementsOf(find(name)).value_or(Exprs()));
  }
  Interval range(StringRef name, int64_t axis) {
    return analysis->rangeOf(analysis->extentOf(find(name), axis));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> program;
  std::optional<ExtentAnalysis> analysis;
};

TEST_F(ExtentAnalysisTest, MultipliesAndDividesExtents) {
  analyze("tensor<fp32, [?, ?, 6]> x",
          {{"x", ranged({{1, 4}, {2, 9}, {6, 6}})}}, R"(
    tensor<int32, [3]> s = shape(x = x);
    tensor<fp32, [?, 3]> rows = reshape(x = x, shape = tensor<int32, [2]>([-1, 3]));
    int32 n = gather(x = s, indices = int32(1), axis = int32(0));
    tensor<int32, [2]> t = concat(values = (int32(-1), n), axis = int32(0));
    tensor<fp32, [?, ?]> y = reshape(x = rows, shape = t);)");
  EXPECT_EQ(extents("rows"), "2 * x[0] * x[1], 3");
  EXPECT_EQ(range("rows", 0), (Interval{4, 72}));
  EXPECT_EQ(extents("y"), "6 * x[0], x[1]");
}

TEST_F(ExtentAnalysisTest, FollowsWindows) {
  analyze("tensor<fp32, [1, 1, ?]> x",
          {{"x", ranged({{1, 1}, {1, 1}, {10, 100}})}}, R"(
    tensor<fp32, [1, 1, ?]> y = max_pool(x = x, kernel_sizes = tensor<int32, [1]>([3]),
        strides = tensor<int32, [1]>([2]), pad_type = string("valid"));)");
  EXPECT_EQ(extents("y"), "1, 1, floordiv(x[2] + 1, 2) - 1");
  EXPECT_EQ(range("y", 2), (Interval{4, 49}));
}

constexpr StringLiteral roundTrips = R"(
    tensor<int32, [1]> s = shape(x = x);
    tensor<fp16, [1]> h = cast(x = s, dtype = string("fp16"));
    tensor<int32, [1]> y = cast(x = h, dtype = string("int32"));
    tensor<int16, [1]> narrow = cast(x = s, dtype = string("int16"));)";

TEST_F(ExtentAnalysisTest, FollowsCastsOnlyWhileTheyAreExact) {
  analyze("tensor<fp32, [?]> x", {{"x", ranged({{1, 2048}})}}, roundTrips);
  EXPECT_EQ(elements("y"), "x[0]");
  analyze("tensor<fp32, [?]> x", {{"x", ranged({{1, 2049}})}}, roundTrips);
  EXPECT_EQ(elements("y"), "?0");
  EXPECT_EQ(elements("narrow"), "x[0]");
  analyze("tensor<fp32, [?]> x", {{"x", ranged({{1, 32768}})}}, roundTrips);
  EXPECT_EQ(elements("narrow"), "narrow(x[0], -32768, 32767)");
}

constexpr StringLiteral twoVectors = "tensor<fp32, [?]> a, tensor<fp32, [?]> b";
constexpr StringLiteral addition = "tensor<fp32, [?]> y = add(x = b, y = a);";

TEST_F(ExtentAnalysisTest, AnExtentThatMayBeOneBroadcasts) {
  analyze(twoVectors, {{"a", ranged({{1, 8}})}, {"b", ranged({{1, 4}})}},
          addition);
  EXPECT_EQ(extents("y"), "broadcast(b[0], a[0])");
  analyze(twoVectors, {{"a", ranged({{2, 8}})}, {"b", ranged({{1, 4}})}},
          addition);
  EXPECT_EQ(extents("y"), "a[0]");
  EXPECT_EQ(range("y", 0), (Interval{2, 8}));
}

TEST_F(ExtentAnalysisTest, LearnsWhichInputsMustBeEqual) {
  FlexibleShapes shapes{{"a", ranged({{2, 8}})}, {"b", ranged({{3, 9}})}};
  analyze(twoVectors, shapes, addition);
  EXPECT_EQ(extents("y"), "a[0]");
  EXPECT_EQ(range("y", 0), (Interval{3, 8}));
  analyze(twoVectors, shapes, addition, {.learnsFromChecks = false});
  EXPECT_EQ(extents("y"), "b[0]");
}

TEST_F(ExtentAnalysisTest, LearnsNothingFromABranch) {
  analyze("tensor<fp32, [?]> a, tensor<fp32, [?]> b, bool p", {}, R"(
    tensor<fp32, [?]> c = cond(pred = p)
      () {
        tensor<fp32, [2, ?]> both = stack(values = (a, b), axis = int32(0));
        tensor<fp32, [?]> flat = reshape(x = both, shape = tensor<int32, [1]>([-1]));
      } -> (flat)
      () {
        tensor<fp32, [?]> same = relu(x = b);
      } -> (same);
    tensor<fp32, [?]> y = relu(x = c);)");
  EXPECT_EQ(extents("flat"), "2 * a[0]");
  EXPECT_EQ(extents("same"), "b[0]");
}

TEST_F(ExtentAnalysisTest, EnumeratedShapesGoTogether) {
  Shapes first{.usual = {1}, .enumerated = {{1}, {4}}};
  analyze(twoVectors, {{"a", first}, {"b", first}}, addition);
  EXPECT_EQ(extents("y"), "a[0]");
  Shapes opposite{.usual = {4}, .enumerated = {{4}, {1}}};
  analyze(twoVectors, {{"a", first}, {"b", opposite}}, addition);
  EXPECT_EQ(extents("y"), "broadcast(b[0], a[0])");
}

TEST_F(ExtentAnalysisTest, FindsWhereACacheIsWritten) {
  analyze("tensor<fp32, [?]> ids, tensor<fp32, [?]> mask, tensor<fp32, [64]> c",
          {{"ids", ranged({{1, 64}})}, {"mask", ranged({{1, 64}})}}, R"(
    tensor<int32, [1]> count = shape(x = ids);
    tensor<int32, [1]> total = shape(x = mask);
    tensor<int32, [1]> past = sub(x = total, y = count);
    tensor<int32, [1]> end = add(x = past, y = count);
    tensor<fp32, [64]> u = slice_update(x = c, update = ids, begin = past, end = end);
    tensor<fp32, [?]> y = slice_by_index(x = u, begin = tensor<int32, [1]>([0]), end = end);)");
  EXPECT_EQ(extents("y"), "mask[0]");
  SymbolicSliceAxis axis =
      analysis->sliceOf(find("u").getDefiningOp())->front();
  EXPECT_EQ(spell({axis.begin, axis.size}), "-ids[0] + mask[0], ids[0]");
}

TEST_F(ExtentAnalysisTest, AZeroInAShapeCopiesAnExtent) {
  constexpr StringLiteral body = R"(
    tensor<int32, [1]> s = shape(x = b);
    tensor<fp32, [?]> y = reshape(x = a, shape = s);)";
  analyze(twoVectors, {}, body, {.learnsFromChecks = false});
  EXPECT_EQ(extents("y"), "or_else(b[0], a[0])");
  analyze(twoVectors, {}, body,
          {.learnsFromChecks = false, .ignoresEmptyInputs = true});
  EXPECT_EQ(extents("y"), "b[0]");
}

TEST_F(ExtentAnalysisTest, FollowsARewriter) {
  analyze(twoVectors, {}, "tensor<fp32, [?]> y = relu(x = a);");
  Operation *op = find("y").getDefiningOp();
  EXPECT_EQ(extents("y"), "a[0]");
  IRRewriter rewriter(op, &*analysis);
  Value twice = Builder(rewriter, op->getLoc())
                    .concat({op->getOperand(0), op->getOperand(0)}, 0);
  rewriter.modifyOpInPlace(op, [&] { op->setOperand(0, twice); });
  EXPECT_EQ(extents("y"), "2 * a[0]");
}

} // namespace
} // namespace mil
