# The components `client` and `server`. The programs find each other, and the worker its Python
# package, by relative paths, so these folders are fixed.

function(install_program target component)
  install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION bin COMPONENT ${component})
  # conda-forge's compiler links with the path of the build's environment. Another conda environment
  # brings its own libraries. (INSTALL_RPATH would add to that path, and pad the one in the build
  # folder with empty entries, which mean the working directory.)
  string(CONFIGURE [[
    if(EXISTS "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/conda-meta")
      file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/@target@"
        NEW_RPATH "$ORIGIN/../lib")
    endif()]] use_own_libraries @ONLY)
  install(CODE "${use_own_libraries}" COMPONENT ${component})
endfunction()

function(install_completions program component)
  set(script ${PROJECT_SOURCE_DIR}/deploy/packaging/completions/census)
  install(FILES ${script}.bash DESTINATION share/bash-completion/completions RENAME ${program}
    COMPONENT ${component})
  install(FILES ${script}.fish DESTINATION share/fish/vendor_completions.d RENAME ${program}.fish
    COMPONENT ${component})
endfunction()

install_program(census client)
install_completions(census client)
# zsh reads from the file which programs it serves.
install(FILES deploy/packaging/completions/census.zsh DESTINATION share/zsh/site-functions RENAME _census
  COMPONENT client)
install(DIRECTORY proto/census/v1 DESTINATION include/census COMPONENT client
  FILES_MATCHING PATTERN *.proto)
install(FILES LICENSE DESTINATION share/licenses/census-client COMPONENT client)

install_program(censusd server)
install_program(census-worker server)
install_completions(censusd server)
install(DIRECTORY server/worker/python/census_worker DESTINATION lib/census COMPONENT server
  PATTERN __pycache__ EXCLUDE)
# A worker may not be able to write there. Packages change the files' times, so it goes by hashes.
install(CODE "execute_process(COMMAND ${Python_EXECUTABLE} -m compileall -q
  --invalidation-mode checked-hash \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/census\")"
  COMPONENT server)
install(FILES LICENSE DESTINATION share/licenses/census-server COMPONENT server)
