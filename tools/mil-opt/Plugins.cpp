//===- Plugins.cpp - Passes from shared libraries -------------------------===//

#include "tools/mil-opt/Plugins.h"

#include "mlir/Tools/Plugins/PassPlugin.h"
#include "tools/common/CommandLine.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace mil {

// Declared so that it is accepted and listed. It is read before parsing.
static cl::list<std::string>
    pluginFlag("load-pass-plugin",
               cl::desc("Load passes from a shared library"),
               cl::value_desc("path"), cl::cat(toolCategory()));

LogicalResult loadPassPlugins(int argc, char **argv) {
  for (int i = 1; i < argc; ++i) {
    auto [flag, path] = StringRef(argv[i]).split('=');
    if (!flag.starts_with("-") || flag.ltrim('-') != pluginFlag.ArgStr)
      continue;
    if (path.empty() && i + 1 < argc)
      path = argv[++i];
    llvm::Expected<PassPlugin> plugin = PassPlugin::load(path.str());
    if (!plugin)
      return reportError(llvm::toString(plugin.takeError()));
    plugin->registerPassRegistryCallbacks();
  }
  return success();
}

} // namespace mil
