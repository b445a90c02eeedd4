//===- Graph.h - Binds lib/graph ------------------------------------------===//

#ifndef MIL_LIB_PYTHON_GRAPH_H
#define MIL_LIB_PYTHON_GRAPH_H

#include <nanobind/nanobind.h>

namespace mil::python {

/// `_core.Model` must be bound already.
void bindGraph(nanobind::module_ &module);

} // namespace mil::python

#endif // MIL_LIB_PYTHON_GRAPH_H
