// A sorted set whose copies cost nothing: a B+ tree that copies only the path that a change takes.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>

namespace agentcore::knowledge {

// Asks for all of an object's cache lines at once, so that reading them does not wait for each in turn.
inline void prefetch([[maybe_unused]] const void* object, [[maybe_unused]] std::size_t size) {
#ifdef __GNUC__
  for (std::size_t at = 0; at < size; at += 64) __builtin_prefetch(static_cast<const char*>(object) + at);
#endif
}

// A place in the set is given as `is_before`, which holds for the items before it and for no others.
template <class T, class Less>
class SharedSet {
  struct Node;

 public:
  // Consecutive items of a set. It is good while that set lives unchanged.
  class Part {
   public:
    // Visits the items from a place on, for as long as `visit` returns true.
    void scan(const auto& is_before, const auto& visit) const {
      if (node_) scan_below(*node_, is_before, visit, true);
    }

   private:
    friend SharedSet;
    Node* node_ = nullptr;
  };

  [[nodiscard]] std::size_t size() const { return root_ ? root_->size : 0; }

  // The item must not be in the set.
  void insert(const T& item) {
    if (!root_) root_ = make(true);
    if (const Link right = insert_below(root_, item)) {
      const Link left = std::exchange(root_, make(false));
      root_->put(0, left->items[0], left);
      root_->put(1, right->items[0], right);
      root_->size = left->size + right->size;
    }
  }

  // The item must be in the set. Nodes are dropped once empty, and never merged.
  void erase(const T& item) {
    erase_below(root_, item);
    while (!root_->is_leaf && root_->count == 1) root_ = Link(root_->child(0));
  }

  [[nodiscard]] std::size_t count_before(const auto& is_before) const {
    std::size_t count = 0;
    for (Node* node = root_.get(); node != nullptr;) {
      const std::size_t place = node->place(is_before);
      if (node->is_leaf || place == 0) return count + place;
      for (std::size_t i = 0; i + 1 < place; ++i) count += node->child(i)->size;
      node = node->child(place - 1).get();
    }
    return count;
  }

  void scan(const auto& is_before, const auto& visit) const {
    if (root_) scan_below(*root_, is_before, visit, true);
  }

  // Makes each part a small one that holds a range of items. Both tests take the part's index, and an item.
  // The searches go down side by side, so that their waits for memory overlap.
  void narrow(std::span<Part> parts, const auto& is_before, const auto& is_after) const {
    for (Part& part : parts) part.node_ = root_.get();
    for (bool has_moved = root_ != nullptr; std::exchange(has_moved, false);) {
      for (std::size_t i = 0; i < parts.size(); ++i) {
        Node& node = *parts[i].node_;
        if (node.is_leaf) continue;
        const std::size_t next =
            std::max<std::size_t>(1, node.place([&](const T& item) { return is_before(i, item); }));
        Node* below = node.child(next - 1).get();
        prefetch(below, sizeof(Node));
        if (next < node.count && !is_after(i, node.items[next])) {
          prefetch(node.child(next).get(), sizeof(Node));
        } else {
          parts[i].node_ = below;
          has_moved = true;
        }
      }
    }
  }

 private:
  static constexpr std::size_t kWidth = 16;

  struct Branch;
  using Link = std::shared_ptr<Node>;

  // It is one block of memory, since a search spends its time waiting for each block that it reads.
  struct Node {
    bool is_leaf = true;
    std::size_t count = 0;             // of its own items
    std::size_t size = 0;              // of all the items below it
    std::array<T, kWidth> items = {};  // of a branch, each child's first

    Link& child(std::size_t index) { return static_cast<Branch&>(*this).children[index]; }

    // Unlike std::partition_point, it has no branch for the processor to guess wrongly.
    [[nodiscard]] std::size_t place(const auto& is_before) const {
      std::size_t before = 0;
      for (std::size_t left = count; left > 0; left /= 2) {
        before += (left - left / 2) * std::size_t{is_before(items[before + left / 2])};
      }
      return before;
    }
    [[nodiscard]] std::size_t place_after(const T& item) const {
      return place([&](const T& other) { return !Less{}(item, other); });
    }

    void put(std::size_t index, T item, Link below) {
      for (std::size_t i = count++; i > index; --i) move(i - 1, *this, i);
      items[index] = std::move(item);
      if (!is_leaf) child(index) = std::move(below);
    }
    void remove(std::size_t index) {
      for (--count; index < count; ++index) move(index + 1, *this, index);
      items[count] = {};
      if (!is_leaf) child(count) = nullptr;
    }
    void move(std::size_t from, Node& target, std::size_t to) {
      target.items[to] = std::move(items[from]);
      if (!is_leaf) target.child(to) = std::move(child(from));
    }
  };
  struct Branch : Node {
    std::array<Link, kWidth> children = {};
  };

  static Link make(bool is_leaf) {
    if (is_leaf) return std::make_shared<Node>();
    return std::make_shared<Branch>(Branch{{.is_leaf = false}});
  }

  static Node& own(Link& link) {
    if (link.use_count() == 1) return *link;
    link =
        link->is_leaf ? std::make_shared<Node>(*link) : std::make_shared<Branch>(static_cast<Branch&>(*link));
    return *link;
  }

  // Returns the node's new right neighbour, if it had to be split.
  static Link insert_below(Link& link, const T& item) {
    Node& node = own(link);
    const std::size_t place = node.place_after(item);
    ++node.size;
    if (node.is_leaf) {
      node.put(place, item, nullptr);
    } else {
      const std::size_t index = place == 0 ? 0 : place - 1;
      if (const Link right = insert_below(node.child(index), item))
        node.put(index + 1, right->items[0], right);
      node.items[index] = node.child(index)->items[0];
    }
    return node.count < kWidth ? nullptr : split(node);
  }

  static Link split(Node& node) {
    const Link right = make(node.is_leaf);
    node.count = right->count = kWidth / 2;
    for (std::size_t i = 0; i < right->count; ++i) {
      node.move(node.count + i, *right, i);
      right->size += node.is_leaf ? 1 : right->child(i)->size;
    }
    node.size -= right->size;
    return right;
  }

  static void erase_below(Link& link, const T& item) {
    Node& node = own(link);
    const std::size_t index = node.place_after(item) - 1;
    --node.size;
    if (!node.is_leaf) erase_below(node.child(index), item);
    if (node.is_leaf || node.child(index)->size == 0) return node.remove(index);
    node.items[index] = node.child(index)->items[0];
  }

  static bool scan_below(Node& node, const auto& is_before, const auto& visit, bool seeks) {
    prefetch(&node, sizeof(Node));
    if (!node.is_leaf) prefetch(&node.child(0), kWidth * sizeof(Link));
    const std::size_t place = seeks ? node.place(is_before) : 0;
    if (node.is_leaf) return std::all_of(node.items.data() + place, node.items.data() + node.count, visit);
    for (std::size_t index = place == 0 ? 0 : place - 1; index < node.count; ++index) {
      if (!scan_below(*node.child(index), is_before, visit, index < place)) return false;
    }
    return true;
  }

  Link root_;
};

}  // namespace agentcore::knowledge
