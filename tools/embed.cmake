# Writes the C file that holds the console. Usage: cmake -DFOLDER=web -DOUTPUT=assets.c -P embed.cmake
file(GLOB_RECURSE paths RELATIVE ${FOLDER} ${FOLDER}/*.html ${FOLDER}/*.css ${FOLDER}/*.js
     ${FOLDER}/*.svg)
set(text "#include \"api/assets.h\"\n\nconst Asset assets[] = {\n")
foreach(path ${paths})
  file(READ ${FOLDER}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  file(SIZE ${FOLDER}/${path} size)
  string(APPEND text "    {\"${path}\", (const unsigned char *)\"${bytes}\", ${size}},\n")
endforeach()
file(WRITE ${OUTPUT} "${text}    {0},\n};\n")
