cmake_minimum_required(VERSION 3.18)
project(tailrace VERSION 0.1.0 LANGUAGES C)

set(TAILRACE_SANITIZE "" CACHE STRING "address (with undefined behaviour), fuzzer (the same, for libFuzzer), thread, or empty")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-g -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers -Werror -fstack-protector-strong)
if(TAILRACE_SANITIZE STREQUAL "fuzzer")
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(__SANITIZE_ADDRESS__) # as gcc does
endif()
if(TAILRACE_SANITIZE MATCHES "^(address|fuzzer)$")
  add_compile_options(-O1 -fno-omit-frame-pointer -fsanitize=address,undefined
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(TAILRACE_SANITIZE STREQUAL "thread")
  add_compile_options(-O1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(TAILRACE_SANITIZE STREQUAL "")
  add_compile_options(-O2 -D_FORTIFY_SOURCE=2)
  # The codecs are small functions, called once per value from other files.
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
else()
  message(FATAL_ERROR "TAILRACE_SANITIZE is address, fuzzer, thread or empty")
endif()

if(TAILRACE_SANITIZE)
  add_compile_definitions(TAILRACE_FAULTS)
  # Spares each start the relocation of the sanitizers' tables. Their reports need only line numbers.
  add_compile_options(-fno-pie -g1)
  add_link_options(-no-pie)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBS REQUIRED IMPORTED_TARGET
                  libpq>=14 sqlite3 libcurl jansson libsodium libzstd libxxhash libpcre2-8
                  libmicrohttpd lua5.4 libseccomp zlib libmariadb yaml-0.1 libcrypto liblz4 snappy
                  libqrencode)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "src/cli/main\\.c$")
file(GLOB_RECURSE console CONFIGURE_DEPENDS web/*)
add_custom_command(OUTPUT assets.c DEPENDS ${console} ${PROJECT_SOURCE_DIR}/tools/embed.cmake
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/web -DOUTPUT=assets.c
                           -P ${PROJECT_SOURCE_DIR}/tools/embed.cmake)
add_library(engine STATIC ${sources} assets.c)
target_include_directories(engine PUBLIC src)
target_link_libraries(engine PUBLIC PkgConfig::LIBS Threads::Threads m)

add_executable(tailrace src/cli/main.c)
target_compile_definitions(tailrace PRIVATE TAILRACE_VERSION="${PROJECT_VERSION}")
# From the whole archive, so that a name which two files define is an error.
target_link_libraries(tailrace PRIVATE -Wl,--whole-archive engine -Wl,--no-whole-archive)

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS tests/unit/*_test.c)
  foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE tests/unit)
    target_link_libraries(${name} PRIVATE engine PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  endforeach()

  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
  if(TAILRACE_SANITIZE STREQUAL "fuzzer")
    list(FILTER fuzz_sources EXCLUDE REGEX "mutate\\.c$")
    set(libfuzzer -fsanitize=fuzzer)
  endif()
  add_executable(fuzzer EXCLUDE_FROM_ALL ${fuzz_sources})
  target_include_directories(fuzzer PRIVATE tests/unit)
  target_link_libraries(fuzzer PRIVATE engine PkgConfig::CMOCKA ${libfuzzer}
                        -Wl,--wrap=my_read_packet)
  if(TAILRACE_SANITIZE STREQUAL "address")
    set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endif()
