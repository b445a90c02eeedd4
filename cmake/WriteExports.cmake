# Writes OUTPUT, a linker script that keeps and exports the symbols that OBJECTS
# name. Those that they define count too: an inline function's static variable
# must be one variable in the library and its client.

execute_process(COMMAND ${NM} --extern-only --format=just-symbols ${OBJECTS}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" symbols "${listing}")
list(FILTER symbols INCLUDE REGEX "^(_Z|LLVM)[A-Za-z0-9_]+$")
list(REMOVE_DUPLICATES symbols)
list(JOIN symbols "\n" kept)
list(JOIN symbols ";\n" exported)
file(WRITE ${OUTPUT} "EXTERN(${kept})\nVERSION { { global: ${exported}; local: *; }; }\n")
