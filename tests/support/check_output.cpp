// PROGRAM | check_output PAGE NAME
// Compares its standard input with the output that a page of the docs shows after `examples/run NAME`.

#include <fstream>
#include <iostream>
#include <sstream>

#include "support/expected_output.hpp"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: PROGRAM | check_output PAGE NAME\n";
    return 2;
  }
  const auto read_all = [](const std::istream& in) {
    std::ostringstream text;
    text << in.rdbuf();
    return text.str();
  };
  const std::string page = read_all(std::ifstream(argv[1]));
  const std::string printed = read_all(std::cin);

  const std::string command = "```sh\nexamples/run " + std::string(argv[2]) + "\n```";
  const std::string fence = "```output\n";
  const std::size_t found = page.find(fence, page.find(command));
  if (found == std::string::npos) {
    std::cerr << argv[1] << " shows no output of " << argv[2] << '\n';
    return 1;
  }
  const std::size_t first = found + fence.size();
  const std::string shown = page.substr(first, page.find("```", first) - first);
  if (expected_output::matches(shown, printed)) return 0;
  std::cerr << argv[1] << " shows:\n" << shown << "The program gives:\n" << printed;
  return 1;
}
