// Working memory.
#pragma once

#include <atomic>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace fishercore {

/// How many buffers were ever made that are too large for a thread to keep.
inline std::atomic<std::size_t> large_buffers_made{0};
constexpr std::size_t kLargeBufferBytes = 16 << 20;

/// Aligns to a cache line, and leaves new elements unset unless a value is given.
template <class T>
struct BufferAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  BufferAllocator() = default;
  template <class U>
  BufferAllocator(const BufferAllocator<U>&) {}

  T* allocate(std::size_t n) {
    if (n * sizeof(T) >= kLargeBufferBytes) ++large_buffers_made;
    return static_cast<T*>(::operator new(n * sizeof(T), kAlignment));
  }
  void deallocate(T* data, std::size_t) { ::operator delete(data, kAlignment); }
  template <class U>
  void construct(U* element) {
    ::new (static_cast<void*>(element)) U;
  }
  bool operator==(const BufferAllocator&) const { return true; }
  bool operator!=(const BufferAllocator&) const { return false; }
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

/// Resizes `buffer` and returns its start.
template <class T>
T* resized(Buffer<T>& buffer, std::size_t count) {
  buffer.resize(count);
  return buffer.data();
}

/// Borrows this thread's spare T: fresh pages would cost more than encoding a small set.
/// One that may have grown large is freed, not handed back.
template <class T>
class Scratch {
 public:
  Scratch() : held_(spare() ? std::move(spare()) : std::make_unique<T>()) {}
  ~Scratch() {
    if (large_buffers_made == large_before_) spare() = std::move(held_);
  }
  T& operator*() const { return *held_; }
  T* operator->() const { return held_.get(); }

 private:
  static std::unique_ptr<T>& spare() {
    thread_local std::unique_ptr<T> object;
    return object;
  }
  std::unique_ptr<T> held_;
  std::size_t large_before_ = large_buffers_made;
};

}  // namespace fishercore
