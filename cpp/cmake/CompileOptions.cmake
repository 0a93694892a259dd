function(fishercore_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE . include)
  target_include_directories(${target} SYSTEM PRIVATE ${XSIMD_INCLUDE_DIR})
  if(MSVC)
    return()
  endif()
  # Only the fused multiply-adds that the source asks for: a row then has the same bits wherever
  # it falls in a tile.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -ffp-contract=off -fno-math-errno
    $<$<BOOL:${FISHERCORE_WERROR}>:-Werror>)
  if(FISHERCORE_SANITIZE)
    # Instrumented code takes minutes longer to compile at a higher level.
    target_compile_options(${target} PRIVATE
      -O1 -UNDEBUG -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
endfunction()
