# cmake -DINPUT=FILE -DOUTPUT=SOURCE -DNAME=NAME -P Embed.cmake
# Writes a source file that defines `std::string_view weir::NAME()` as the bytes of FILE.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped ${hex})
file(WRITE ${OUTPUT} "#include <string_view>
namespace weir {
std::string_view ${NAME}() {
  alignas(8) static const char bytes[] = \"${escaped}\";
  return {bytes, sizeof bytes - 1};
}
}
")
