# add_transpiler_library(<name> FROM <gen.py> [GENERATOR <name>] [FUNCTION_NAME <name>]
#                        [TARGETS <target>...] [PARAMS <name=value>...] [DEPENDS <file>...])
#
# Makes a static library of a generator's C, built by the project's own compiler. Whatever links it can
# include <name>.h. The C is generated again when the generator, a module that it imports, or a file in
# DEPENDS changes. It needs CMake 3.21, and Python3_EXECUTABLE to be a Python that has transpiler.
function(add_transpiler_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "FROM;GENERATOR;FUNCTION_NAME" "TARGETS;PARAMS;DEPENDS")
  if(NOT ARG_FROM OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Write add_transpiler_library(${name} FROM gen.py ...), with only its own keywords.")
  endif()
  if(NOT ARG_TARGETS AND CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "add_transpiler_library(${name}) needs TARGETS when cross-compiling.")
  elseif(NOT ARG_TARGETS)
    set(ARG_TARGETS host)
  endif()
  if(NOT ARG_FUNCTION_NAME)
    set(ARG_FUNCTION_NAME "${name}")
  endif()
  if(ARG_GENERATOR)
    set(ARG_GENERATOR -g "${ARG_GENERATOR}")
  endif()
  if(NOT Python3_EXECUTABLE)
    find_package(Python3 3.15 REQUIRED COMPONENTS Interpreter)
  endif()
  cmake_path(ABSOLUTE_PATH ARG_FROM NORMALIZE)
  list(JOIN ARG_TARGETS "," targets)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.generated")

  add_custom_command(
    OUTPUT "${folder}/${name}.c" "${folder}/${name}.h"
    COMMAND "${Python3_EXECUTABLE}" -m transpiler generate "${ARG_FROM}" ${ARG_GENERATOR}
            -f "${ARG_FUNCTION_NAME}" -n "${name}" -e c_source,c_header -o "${folder}"
            --depfile "${folder}/${name}.d" "target=${targets}" ${ARG_PARAMS}
    DEPENDS "${ARG_FROM}" ${ARG_DEPENDS}
    DEPFILE "${folder}/${name}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating ${name} for ${targets}"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.c" "${folder}/${name}.h")
  target_include_directories(${name} PUBLIC "${folder}")
  set_target_properties(${name} PROPERTIES C_STANDARD 99)

  if(NOT targets MATCHES "noos|qurt")
    find_package(OpenMP QUIET COMPONENTS C)
    if(OpenMP_C_FOUND)
      target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
    endif()
    if(UNIX)
      target_link_libraries(${name} PRIVATE m)
    endif()
  endif()
endfunction()
