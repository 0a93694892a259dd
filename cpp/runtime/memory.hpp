// Working memory.
#pragma once

#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace fishercore {

/// Aligns to a cache line, and leaves new elements unset unless a value is given.
template <class T>
struct BufferAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  BufferAllocator() = default;
  template <class U>
  BufferAllocator(const BufferAllocator<U>&) {}

  T* allocate(std::size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), kAlignment)); }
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

/// Makes room for `count` elements and returns their start.
template <class T>
T* room(Buffer<T>& buffer, std::size_t count) {
  buffer.resize(count);
  return buffer.data();
}

/// Borrows this thread's spare T: fresh pages would cost more than encoding a small set.
template <class T>
class Scratch {
 public:
  Scratch() : held_(spare() ? std::move(spare()) : std::make_unique<T>()) {}
  ~Scratch() { spare() = std::move(held_); }
  T& operator*() const { return *held_; }
  T* operator->() const { return held_.get(); }

 private:
  static std::unique_ptr<T>& spare() {
    thread_local std::unique_ptr<T> object;
    return object;
  }
  std::unique_ptr<T> held_;
};

}  // namespace fishercore
