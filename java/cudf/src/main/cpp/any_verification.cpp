// Finds out whether a cuDF has the any_resource that this shell was built for, and how to throw its out-of-memory error.
// Each step relies only on what those before it have shown, so that a cuDF that differs is refused and not called.

#include <cxxabi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cuda/memory_resource>
#include <memory>
#include <optional>
#include <stdexcept>
#include <typeinfo>

#include "resource.hpp"

namespace cudf {
[[gnu::weak]] cuda::mr::resource_ref<cuda::mr::host_accessible, cuda::mr::device_accessible> set_pinned_memory_resource(
  cuda::mr::resource_ref<cuda::mr::host_accessible, cuda::mr::device_accessible>);
}

namespace rmm_rs::cudf {
namespace {

using any_resource = cuda::mr::any_resource<cuda::mr::device_accessible>;

// Far more than the exception's object has, whose size no symbol tells.
constexpr std::size_t room_for_error = 1024;

std::type_info const* out_of_memory;
void (*construct_out_of_memory)(void*, char const*);

void require(bool holds, char const* otherwise) {
  if (!holds) { throw std::runtime_error{otherwise}; }
}

// Through a pipe, so that an address that is not mapped is an error and not a crash.
std::optional<std::uint64_t> read_word(std::uintptr_t address) {
  int ends[2];
  require(pipe2(ends, O_CLOEXEC) == 0, "the process has no file descriptor left to check it with");
  std::uint64_t word = 0;
  bool const is_read = write(ends[1], reinterpret_cast<void const*>(address), sizeof word) == sizeof word &&
                       read(ends[0], &word, sizeof word) == sizeof word;
  close(ends[0]);
  close(ends[1]);
  return is_read ? std::optional{word} : std::nullopt;
}

// An any_resource starts with a tagged pointer to a table. That starts with CCCL's version of the layout, its kind, the
// number of its interfaces, and a cookie.
std::optional<std::uint64_t> layout_of(void const* handle) {
  auto const table = read_word(reinterpret_cast<std::uintptr_t>(handle));
  return table ? read_word(*table & ~std::uint64_t{1}) : std::nullopt;
}

struct call {
  void const* stream;
  void const* block;
  std::size_t bytes;

  bool operator==(call const&) const = default;
};

// Notes the last call, and has no memory behind its one address.
struct probe {
  std::shared_ptr<call> last = std::make_shared<call>();

  void* allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t) {
    *last = {stream.get(), nullptr, bytes};
    return last.get();
  }

  void deallocate(cuda::stream_ref stream, void* block, std::size_t bytes, std::size_t) noexcept {
    *last = {stream.get(), block, bytes};
  }

  void* allocate_sync(std::size_t, std::size_t) { return nullptr; }

  void deallocate_sync(void*, std::size_t, std::size_t) noexcept {}

  bool operator==(probe const&) const noexcept = default;

  [[maybe_unused]] friend void get_property(probe const&, cuda::mr::device_accessible) noexcept {}
};

// The mangled name of a class in a namespace is that of its constructor, up to the last letter.
void learn_from(std::bad_alloc const& refusal) {
  std::string name = typeid(refusal).name();
  require(name.ends_with("13out_of_memoryE") && dynamic_cast<void const*>(&refusal) == &refusal,
          "its limiter throws something else than rmm::out_of_memory");
  name.pop_back();
  void* const constructor = dlsym(dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD), ("_Z" + name + "C1EPKc").c_str());
  require(constructor != nullptr, "it has no constructor of rmm::out_of_memory");
  construct_out_of_memory = reinterpret_cast<void (*)(void*, char const*)>(constructor);
  out_of_memory = &typeid(refusal);
}

}  // namespace

void verify(samples const& cudf) {
  // CCCL puts the version of its resources' binary interface into their names.
  require(&::cudf::set_pinned_memory_resource != nullptr, "its symbols name another version of CCCL's resources");

  probe const watched;
  any_resource ours{watched};
  auto const layout = layout_of(&ours);
  require(layout && layout == layout_of(cudf.plain_memory()), "its resources have another layout");

  // A request goes from our code through cuDF's, and back into ours.
  constexpr std::size_t bytes = 4096, alignment = 256;
  void* const limiter = cudf.limiter(&ours, bytes);
  require(layout == layout_of(limiter), "its adaptors have another layout");
  auto& theirs = *static_cast<any_resource*>(limiter);
  cuda::stream_ref const stream{cudaStreamPerThread};
  void* const block = theirs.allocate(stream, bytes, alignment);
  require(block == watched.last.get() && *watched.last == call{stream.get(), nullptr, bytes},
          "an allocation does not pass through its adaptors unchanged");
  try {
    static_cast<void>(theirs.allocate(stream, bytes, alignment));
  } catch (std::bad_alloc const& refusal) {
    learn_from(refusal);
  }
  require(out_of_memory != nullptr, "its limiter does not refuse a request");
  theirs.deallocate(stream, block, bytes, alignment);
  require(*watched.last == call{stream.get(), block, bytes}, "a free does not pass through its adaptors unchanged");
}

void throw_as_librmm(std::string const& explanation, bool is_out_of_memory) {
  struct final_error : std::bad_alloc {
    std::string text;
    explicit final_error(std::string explanation) : text{std::move(explanation)} {}
    char const* what() const noexcept override { return text.c_str(); }
  };
  if (!is_out_of_memory) { throw final_error{explanation}; }

  std::unique_ptr<void, void (*)(void*)> error{abi::__cxa_allocate_exception(room_for_error), abi::__cxa_free_exception};
  construct_out_of_memory(error.get(), explanation.c_str());
  abi::__cxa_throw(error.release(), const_cast<std::type_info*>(out_of_memory),
                   [](void* thrown) { static_cast<std::bad_alloc*>(thrown)->~bad_alloc(); });
}

}  // namespace rmm_rs::cudf
