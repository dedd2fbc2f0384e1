#pragma once

#include <algorithm>
#include <any>
#include <concepts>
#include <list>

namespace weir {

// At most one value of each type, so that a layer can carry its modules' data without naming their types. A
// value that was never set is its type's default.
class TypeMap {
 public:
  template <class T>
  const T& get() const {
    static const T unset{};
    for (const Entry& entry : entries_) {
      if (const T* value = std::any_cast<T>(&entry.value)) return *value;
    }
    return unset;
  }

  // The reference lasts as long as the map.
  template <class T>
  T& edit() {
    for (Entry& entry : entries_) {
      if (T* value = std::any_cast<T>(&entry.value)) return *value;
    }
    return *std::any_cast<T>(&entries_.emplace_back(Entry{T{}, &agree_on<T>}).value);
  }

  // Values whose type has no == are never equal.
  bool operator==(const TypeMap& other) const {
    const auto agree = [&](const Entry& entry) { return entry.agree(*this, other); };
    return std::ranges::all_of(entries_, agree) && std::ranges::all_of(other.entries_, agree);
  }

 private:
  struct Entry {
    std::any value;
    bool (*agree)(const TypeMap&, const TypeMap&);
  };

  template <class T>
  static bool agree_on(const TypeMap& left, const TypeMap& right) {
    if constexpr (std::equality_comparable<T>) return left.get<T>() == right.get<T>();
    return false;
  }

  std::list<Entry> entries_;
};

}  // namespace weir
