//===- ElementTypes.td - Sets of types that ops share --------*- tablegen -*-===//

#ifndef MIL_DIALECT_ELEMENTTYPES_TD
#define MIL_DIALECT_ELEMENTTYPES_TD

include "dialect/Base.td"

defvar Floats = "fp16 fp32";
defvar Numbers = Floats # " int32";
defvar Scalars = Numbers # " bool";
defvar NarrowInts = " ios17:int8 ios17:uint8 ios17:int16 ios17:uint16";
// What the ops that only move elements take.
defvar Movable = !strconcat(Scalars, NarrowInts);
defvar Sortable = !strconcat(Numbers, NarrowInts);
// Extents and positions along an axis.
defvar Positions = "int32 ios17:int8 ios17:int16";

#endif // MIL_DIALECT_ELEMENTTYPES_TD
