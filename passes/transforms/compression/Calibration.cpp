//===- Calibration.cpp - Learns from samples ------------------------------===//
//
// Each function that has samples is walked from product to product. A weight is
// finished once every site that reads it has been seen, so functions that share
// weights advance in step, and only a few weights have moments at a time.
//
//===----------------------------------------------------------------------===//

#include "passes/transforms/compression/Calibration.h"

#include "absl/cleanup/cleanup.h"
#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/compression/Compression.h"
#include "passes/numerics/Host.h"
#include "passes/transforms/compression/HostAlgebra.h"
#include "passes/transforms/compression/Sites.h"

#include <deque>
#include <random>

using namespace mlir;

namespace mil {
namespace {

using UseWeight =
    function_ref<LogicalResult(ChosenWeight &, const Objective &)>;

struct Pupil {
  ChosenWeight *weight;
  Usage usage;
  size_t unseenSites = 0;
};

struct Stop {
  Site site;
  Pupil *pupil;
  size_t position = 0;
  /// The stop with the least goes next, among those that walks have reached.
  std::pair<int64_t, int64_t> turn;
  bool isSeen = false;
};

struct Walk {
  const SampleSet *set;
  std::unique_ptr<StagedFunction> staged;
  std::vector<Stop> stops;
  size_t nextStop = 0;
  size_t position = 0;
  /// For each sample, in the model as it is now and in the dense one.
  std::vector<PausedRun> runs, denseRuns;

  bool isDone() const { return nextStop == stops.size(); }
};

/// A value of one sample, in both models. Either may be absent.
struct Twins {
  Tensor now, dense;

  bool areComparable() const {
    return now && dense && now.shape() == dense.shape();
  }
};

FailureOr<Matrix> readMatrix(const ChosenWeight &weight) {
  FailureOr<Tensor> dense =
      readTensor(weight.constants.front().getDefiningOp<ConstOp>());
  if (failed(dense))
    return failure();
  Matrix matrix =
      byInputs(weight.layout.arrange(*dense, weight.layout.outputs()));
  releaseStorage(weight.constants.front());
  return matrix;
}

/// Up to `wanted` of the vectors: one from each of so many equal runs, at a
/// place that follows no pattern of an image.
std::vector<int64_t> pickVectors(int64_t count, int64_t wanted, size_t sample) {
  wanted = std::min(count, wanted);
  std::minstd_rand dice(sample + 1);
  std::vector<int64_t> picked;
  for (int64_t i = 0; i < wanted; ++i) {
    int64_t begin = count * i / wanted, end = count * (i + 1) / wanted;
    picked.push_back(begin + static_cast<int64_t>(dice() % (end - begin)));
  }
  return picked;
}

class Calibration {
public:
  /// With `compresses`, later weights see what `use` has stored for earlier
  /// ones.
  Calibration(ArrayRef<ChosenWeight *> weights, bool compresses, UseWeight use)
      : context(weights.front()->constants.front().getContext()),
        algebra(context), compresses(compresses), use(use),
        weights(weights.begin(), weights.end()) {
    for (ChosenWeight *weight : weights)
      pupils.push_back({weight});
  }

  LogicalResult run(ArrayRef<SampleSet> samples) {
    int64_t done = 0, total = planWalks(samples);
    auto progress = Host::of(context).progressOf(
        compresses ? "Calibrating" : "Measuring the inputs of products");
    absl::Cleanup finished = [&] { progress(total, total); };
    for (Pupil &pupil : pupils)
      if (pupil.unseenSites == 0 && failed(finish(pupil)))
        return failure();
    for (Walk &walk : walks)
      if (!walk.isDone() && failed(start(walk)))
        return failure();
    while (Walk *walk = nextWalk()) {
      progress(done, total);
      SmallVector<Stop *> stops = takeStops(*walk);
      if (failed(advance(*walk, stops.front()->position)) ||
          failed(visit(*walk, stops)))
        return failure();
      done += std::ssize(stops);
    }
    return success();
  }

private:
  /// Gives the number of stops.
  int64_t planWalks(ArrayRef<SampleSet> samples) {
    for (const SampleSet &set : samples)
      walks.push_back({&set});
    for (Pupil &pupil : pupils) {
      WeightSites found = findSites(*pupil.weight);
      pupil.usage.hasOtherReaders = found.hasOtherReaders;
      for (Walk &walk : walks)
        for (const Site &site : found.sites)
          if (site.op->getParentOp() == walk.set->samples->function)
            walk.stops.push_back({site, &pupil});
    }
    int64_t count = 0;
    DenseMap<Pupil *, int64_t> ranks;
    for (Walk &walk : walks) {
      placeStops(walk);
      int64_t furthest = 0;
      for (Stop &stop : walk.stops) {
        int64_t rank =
            ranks.try_emplace(stop.pupil, ranks.size()).first->second;
        furthest = std::max(furthest, rank);
        stop.turn = {furthest, -rank};
        ++stop.pupil->unseenSites;
        ++count;
      }
    }
    return count;
  }

  static void placeStops(Walk &walk) {
    walk.staged = std::make_unique<StagedFunction>(
        walk.set->samples->function,
        llvm::map_to_vector(walk.stops,
                            [](const Stop &stop) { return stop.site.op; }));
    for (Stop &stop : walk.stops)
      stop.position = walk.staged->positionOf(stop.site.op);
    llvm::erase_if(walk.stops, [&](const Stop &stop) {
      bool isHidden = !walk.staged->canPauseAt(stop.position) ||
                      walk.staged->isFixed(stop.site.data);
      stop.pupil->usage.hasOtherReaders |= isHidden;
      return isHidden;
    });
    std::ranges::sort(walk.stops, {}, &Stop::position);
  }

  LogicalResult start(Walk &walk) const {
    for (size_t index : walk.set->indices) {
      FailureOr<Arguments> arguments = walk.set->samples->read(index);
      if (failed(arguments))
        return failure();
      for (int copy = 0; copy <= compresses; ++copy) {
        FailureOr<PausedRun> run = walk.staged->start(*arguments);
        if (failed(run))
          return failure();
        (copy ? walk.denseRuns : walk.runs).push_back(*std::move(run));
      }
    }
    return success();
  }

  Walk *nextWalk() {
    Walk *next = nullptr;
    for (Walk &walk : walks)
      if (!walk.isDone() && (!next || walk.stops[walk.nextStop].turn <
                                          next->stops[next->nextStop].turn))
        next = &walk;
    return next;
  }

  /// The next stop, and the later ones that multiply the same vectors.
  static SmallVector<Stop *> takeStops(Walk &walk) {
    SmallVector<Stop *> stops = {&walk.stops[walk.nextStop]};
    for (Stop &stop : llvm::drop_begin(walk.stops, walk.nextStop + 1))
      if (!stop.isSeen && stop.site.sharesVectorsWith(stops.front()->site))
        stops.push_back(&stop);
    for (Stop *stop : stops)
      stop->isSeen = true;
    while (!walk.isDone() && walk.stops[walk.nextStop].isSeen)
      ++walk.nextStop;
    return stops;
  }

  LogicalResult advance(Walk &walk, size_t position) const {
    auto advanceAll = [&](std::vector<PausedRun> &runs,
                          ArrayRef<const ChosenWeight *> compressed) {
      auto stage = walk.staged->compile(walk.position, position, compressed);
      return succeeded(stage) && llvm::all_of(runs, [&](PausedRun &run) {
               return succeeded(walk.staged->advance(run, *stage));
             });
    };
    bool passed = compresses ? advanceAll(walk.denseRuns, {}) &&
                                   advanceAll(walk.runs, weights)
                             : advanceAll(walk.runs, {});
    walk.position = position;
    return success(passed);
  }

  FailureOr<Twins> read(const Walk &walk, size_t sample, Value value) const {
    FailureOr<Tensor> now = walk.staged->read(walk.runs[sample], value);
    FailureOr<Tensor> dense =
        compresses ? walk.staged->read(walk.denseRuns[sample], value)
                   : Tensor();
    if (failed(now) || failed(dense))
      return failure();
    return Twins{*now, *dense};
  }

  LogicalResult visit(const Walk &walk, ArrayRef<Stop *> stops) {
    const Site &site = stops.front()->site;
    if (site.isLookup())
      return success(succeeded(countLookups(walk, *stops.front())) &&
                     succeeded(leave(*stops.front())));

    bool hasResidual =
        site.residual && walk.runs.front().contains(site.residual);
    const Submatrix &shape = site.parts.front();
    Matrix sole;
    if (compresses && stops.size() == 1 &&
        (hasResidual || 2 * shape.outputs < shape.inputs)) {
      FailureOr<Matrix> matrix = readMatrix(*stops.front()->pupil->weight);
      if (failed(matrix))
        return failure();
      sole = *matrix;
    }
    std::vector<MomentGatherer> gatherers;
    for (const Submatrix &part : site.parts)
      gatherers.emplace_back(algebra, part.inputs, sole ? part.of(sole) : sole);
    // Neighbours in a folder tend to be alike, so they go to different halves.
    for (size_t half : {0, 1}) {
      for (size_t sample = half; sample < walk.runs.size(); sample += 2)
        if (failed(gather(walk, sample, site, sole && hasResidual, gatherers)))
          return failure();
      for (MomentGatherer &gatherer : gatherers)
        gatherer.startSecondHalf();
    }

    for (Stop *stop : stops) {
      FailureOr<Matrix> matrix = sole ? sole : readMatrix(*stop->pupil->weight);
      if (failed(matrix))
        return failure();
      Usage &usage = stop->pupil->usage;
      usage.parts = stop->site.parts;
      usage.moments.resize(usage.parts.size());
      for (auto [gatherer, moments, part] :
           llvm::zip(gatherers, usage.moments, usage.parts))
        gatherer.addTo(moments, part.of(*matrix));
      if (stop == stops.back())
        gatherers.clear();
      if (failed(leave(*stop, *matrix)))
        return failure();
    }
    return success();
  }

  LogicalResult countLookups(const Walk &walk, const Stop &stop) const {
    int64_t rows = stop.pupil->weight->layout.outputs();
    std::vector<double> &counts = stop.pupil->usage.lookups;
    counts.resize(rows);
    for (const PausedRun &run : walk.runs) {
      FailureOr<Tensor> indices = walk.staged->read(run, stop.site.data);
      if (failed(indices))
        return failure();
      for (int64_t index : indices->toInts())
        if (index >= -rows && index < rows)
          ++counts[positiveAxis(index, rows)];
    }
    return success();
  }

  static LogicalResult reportNotFinite(const Walk &walk, size_t sample,
                                       const Site &site, bool isDense) {
    return emitOpError(
        site.op,
        fmt::format("on {}, its input {} is NaN, infinite or too large to "
                    "calibrate by{}",
                    walk.set->samples->name(walk.set->indices[sample]),
                    describe(site.data),
                    isDense ? "; leave that sample out, or find the cause with "
                              "mil-run --drift"
                            : " once the earlier weights are compressed; give "
                              "them more bits"));
  }

  LogicalResult gather(const Walk &walk, size_t sample, const Site &site,
                       bool withResidual,
                       MutableArrayRef<MomentGatherer> gatherers) {
    FailureOr<Twins> data = read(walk, sample, site.data);
    FailureOr<Twins> residual =
        withResidual ? read(walk, sample, site.residual) : Twins();
    if (failed(data) || failed(residual))
      return failure();
    if (data->dense && !isFinite(data->dense))
      return reportNotFinite(walk, sample, site, /*isDense=*/true);
    if (!isFinite(data->now))
      return reportNotFinite(walk, sample, site, !compresses);

    VectorReader reader(site, data->now.shape());
    // A length that depends on the data may differ between the models.
    const Tensor &denseData = data->areComparable() ? data->dense : data->now;
    withResidual = residual->areComparable() && reader.matches(residual->now);
    int64_t inputs = site.parts.front().inputs;
    int64_t outputs = site.parts.front().outputs;
    std::vector<float> input(inputs), denseInput(inputs), added(outputs),
        denseAdded(outputs);
    MomentGatherer::Vector vector{
        input.data(), compresses ? denseInput.data() : nullptr,
        withResidual ? added.data() : nullptr, denseAdded.data()};
    // Beyond some dozens of vectors for each input, more tell little.
    int64_t wanted =
        std::max<int64_t>(64 * inputs / std::ssize(walk.runs), 256) *
        productOf(site.batch);
    for (int64_t index : pickVectors(reader.count(), wanted, sample))
      for (auto [part, gatherer] : llvm::enumerate(gatherers)) {
        if (!reader.feeds(index, part))
          continue;
        reader.read(data->now, index, part, input.data());
        if (compresses)
          reader.read(denseData, index, part, denseInput.data());
        if (withResidual) {
          reader.readResidual(residual->now, index, part, added.data());
          reader.readResidual(residual->dense, index, part, denseAdded.data());
        }
        if (!gatherer.add(vector))
          return reportNotFinite(walk, sample, site, /*isDense=*/true);
      }
    return algebra.check();
  }

  LogicalResult leave(const Stop &stop, const Matrix &matrix = {}) {
    return --stop.pupil->unseenSites == 0 ? finish(*stop.pupil, matrix)
                                          : success();
  }

  LogicalResult finish(Pupil &pupil, const Matrix &known = {}) {
    ChosenWeight &weight = *pupil.weight;
    FailureOr<Matrix> matrix = known ? known : readMatrix(weight);
    if (failed(matrix))
      return failure();
    Usage usage = std::move(pupil.usage);
    weight.vectors = 0;
    for (const Moments &moments : usage.moments)
      weight.vectors = std::max(weight.vectors, moments.vectors);
    if (weight.vectors == 0)
      usage.parts.clear();
    weight.vectorLength = usage.parts.empty() ? 0 : usage.parts.front().inputs;
    weight.isSeen = weight.vectors > 0 || !usage.lookups.empty();
    Objective objective(algebra, *matrix, weight.type(),
                        matrix->rows() / weight.layout.inputs(),
                        std::move(usage));
    return success(succeeded(algebra.check()) &&
                   succeeded(use(weight, objective)) &&
                   succeeded(algebra.check()));
  }

  MLIRContext *context;
  HostAlgebra algebra;
  bool compresses;
  UseWeight use;
  std::vector<const ChosenWeight *> weights;
  std::vector<Pupil> pupils;
  std::deque<Walk> walks;
};

} // namespace

LogicalResult prepareWeights(MutableArrayRef<ChosenWeight> weights) {
  for (ChosenWeight &weight : weights) {
    if (std::vector<Site> sites = findSites(weight).sites; !sites.empty())
      weight.layout = ChannelLayout(weight.constants.front(),
                                    sites[0].outputAxis, sites[0].inputAxis);
    if (failed(weight.checkFinite()))
      return failure();
  }
  return success();
}

LogicalResult surveyWeights(ArrayRef<SampleSet> samples,
                            MutableArrayRef<ChosenWeight> weights,
                            UseWeight use) {
  SmallVector<ChosenWeight *> wanted;
  for (ChosenWeight &weight : weights)
    if (weight.objection.empty())
      wanted.push_back(&weight);
  return wanted.empty() ? success()
                        : Calibration(wanted, false, use).run(samples);
}

LogicalResult calibrateWeights(ArrayRef<SampleSet> samples,
                               MutableArrayRef<ChosenWeight> weights) {
  SmallVector<ChosenWeight *> wanted;
  for (ChosenWeight &weight : weights)
    if (weight.setting && weight.objection.empty())
      wanted.push_back(&weight);
  auto compress = [](ChosenWeight &weight, const Objective &objective) {
    Objective::Result result = objective.round(*weight.setting);
    if (weight.vectors > 0)
      weight.outputError = result.outputError;
    return weight.store(toEncoding(result.rounded, *weight.setting,
                                   weight.layout, weight.opset));
  };
  return wanted.empty() ? success()
                        : Calibration(wanted, true, compress).run(samples);
}

void warnOfScarceSamples(ArrayRef<ChosenWeight> weights) {
  SmallVector<const ChosenWeight *> unseen, scarce;
  for (const ChosenWeight &weight : weights)
    if (weight.stored &&
        (!weight.isSeen || weight.vectors < weight.vectorLength))
      (weight.isSeen ? scarce : unseen).push_back(&weight);
  auto warn = [](ArrayRef<const ChosenWeight *> some, const std::string &text) {
    emitWarning(UnknownLoc::get(some.front()->constants.front().getContext()),
                text);
  };
  if (!unseen.empty())
    warn(
        unseen,
        fmt::format("{} of the weights, such as '{}', could not be calibrated: "
                    "no sample reaches a linear, matmul, conv or gather that "
                    "reads them outside loops and branches",
                    unseen.size(), unseen.front()->name));
  if (scarce.empty())
    return;
  const ChosenWeight *worst =
      std::ranges::min(scarce, {}, [](const ChosenWeight *weight) {
        return static_cast<double>(weight->vectors) /
               static_cast<double>(weight->vectorLength);
      });
  warn(scarce,
       fmt::format(
           "too few samples to calibrate {} of the weights well: '{}' "
           "has {} inputs but saw only {} vectors of them; {} times as "
           "many samples would do",
           scarce.size(), worst->name, worst->vectorLength, worst->vectors,
           llvm::divideCeilSigned(worst->vectorLength, worst->vectors)));
}

} // namespace mil
