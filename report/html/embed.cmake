# Joins the page's files into one C++ string: cmake -DPAGE=DIR -DSCRIPTS=A,B -DOUTPUT=FILE -P this.
file(READ "${PAGE}/page.html" page)
file(READ "${PAGE}/page.css" styles)
string(REPLACE "," ";" SCRIPTS "${SCRIPTS}")
set(script "")
foreach(name IN LISTS SCRIPTS)
  file(READ "${PAGE}/${name}" text)
  string(APPEND script "${text}")
endforeach()
string(REPLACE "/* @STYLES */" "${styles}" page "${page}")
string(REPLACE "/* @SCRIPTS */" "${script}" page "${page}")
file(WRITE "${OUTPUT}" "#include <string_view>
namespace stackpoll {
std::string_view HtmlTemplate() { return R\"page(${page})page\"; }
}
")
