//===- Rules.h - Binds the rules of lib/graph -----------------------------===//

#ifndef MIL_LIB_PYTHON_RULES_H
#define MIL_LIB_PYTHON_RULES_H

#include <nanobind/nanobind.h>

namespace mil::python {

/// `_core.Graph` must be bound already.
void bindRules(nanobind::module_ &module);

} // namespace mil::python

#endif // MIL_LIB_PYTHON_RULES_H
