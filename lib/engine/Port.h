//===- Port.h - The public path of an engine's ports ----------------------===//

#ifndef MIL_LIB_ENGINE_PORT_H
#define MIL_LIB_ENGINE_PORT_H

#include "lib/samples/Port.h" // IWYU pragma: export

#endif // MIL_LIB_ENGINE_PORT_H
