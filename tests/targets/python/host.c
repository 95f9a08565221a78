// A program that embeds Python, and gives it its own arguments.
#include <Python.h>

int main(int argc, char** argv) {
  const int status = Py_BytesMain(argc, argv);  // Runs the interpreter.
  __asm__ volatile("");
  return status;
}
