// A save goes where the user pointed, and changes nobody's rights.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

#if defined(__linux__)
#include <sys/xattr.h>
#endif

namespace replacing {

namespace fs = std::filesystem;

TEST_CASE("a read-only file is not saved over", "[files]") {
  const ScratchFolder folder;
  fs::permissions(folder.write("file", "precious"), fs::perms{0444});
  CHECK_THROWS_WITH(sg::save_npy(folder / "file", Floats::ones({2})), mentions("read-only"));
  CHECK(read_file(folder / "file") == "precious");
  fs::permissions(folder / "file", fs::perms{0644});  // Windows removes no read-only file
}

#if !defined(_WIN32)
TEST_CASE("a save follows links to a file that is not there yet, but not round a circle", "[files]") {
  const ScratchFolder folder;
  fs::create_directory(folder / "disk");
  fs::create_symlink("disk/next", folder / "first");
  fs::create_symlink("last", folder / "disk/next");
  sg::save_npy(folder / "first", Floats::ones({2}));
  CHECK((fs::is_symlink(folder / "first") && fs::is_symlink(folder / "disk/next")));
  check_close(sg::load_npy<float>(folder / "disk/last"), {1, 1});
  fs::create_symlink("circle", folder / "circle");
  CHECK_THROWS_WITH(sg::save_npy(folder / "circle", Floats::ones({2})), mentions("circle"));
}
#endif

#if defined(__linux__)
constexpr const char* kAccessList = "system.posix_acl_access";

/// As Linux stores it: the owner and one other user may read and write, and the group may not.
std::string list_with_guest() {
  constexpr std::uint32_t kNobody = ~0U;
  // After the version, each entry has its kind with its rights above, and then its user.
  const std::array<std::uint32_t, 11> words{2,       0x60001, kNobody, 0x60002, 12345,  0x00004,
                                            kNobody, 0x60010, kNobody, 0x00020, kNobody};
  return {reinterpret_cast<const char*>(words.data()), sizeof(words)};
}

std::string list_of(const fs::path& path) {
  std::string list(100, '\0');
  list.resize(std::max<ssize_t>(0, getxattr(path.c_str(), kAccessList, list.data(), list.size())));
  return list;
}

TEST_CASE("a file that is saved over keeps its access control list, and inherits none", "[files]") {
  const ScratchFolder folder;
  const std::string list = list_with_guest();
  if (setxattr(folder.write("shared", "").c_str(), kAccessList, list.data(), list.size(), 0) != 0) {
    WARN("this file system has no access control lists");
    return;
  }
  sg::save_npy(folder / "shared", Floats::ones({2}));
  CHECK(list_of(folder / "shared") == list);

  folder.write("private", "");
  REQUIRE(setxattr(folder.path().c_str(), "system.posix_acl_default", list.data(), list.size(), 0) == 0);
  sg::save_npy(folder / "private", Floats::ones({2}));
  CHECK(list_of(folder / "private").empty());
}
#endif

}  // namespace replacing
