# Lets a target's code include each text file as a string literal, with #include "FILE.inc", or all
# of them as {path, text} pairs, with #include "TARGET.inc".
function(embed_text target)
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT embedded/${file}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
    string(APPEND pairs "{\"${file}\",\n#include \"${file}.inc\"\n},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${target}.inc CONTENT "@pairs@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
