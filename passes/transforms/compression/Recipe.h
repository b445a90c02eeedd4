//===- Recipe.h - A setting for each weight -------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_RECIPE_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_RECIPE_H

#include "absl/status/statusor.h"
#include "passes/transforms/compression/Encodings.h"
#include "llvm/Support/JSON.h"

namespace mil {

/// By the names of `ChosenWeight`. One without a setting stays dense.
using Recipe = std::map<std::string, std::optional<Setting>>;

/// Takes `{"weights": [{"name": "w", "form": "palette", "bits": 4}]}`. A field
/// that is not known is an error, since it is likely a misspelling.
absl::StatusOr<Recipe> parseRecipe(llvm::StringRef text);

/// An entry of that list.
llvm::json::Object toRecipeEntry(llvm::StringRef name,
                                 const std::optional<Setting> &setting);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_RECIPE_H
