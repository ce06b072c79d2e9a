#pragma once

namespace sdp::tcp {

// A FIFO queue whose nodes lie in its elements, so pushing and removing allocate nothing.
template <typename T>
class IntrusiveQueue {
 public:
  // A member of the object, which is unlinked when it is destroyed.
  class Node {
   public:
    explicit Node(T* owner) : owner_(owner) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node() { unlink(); }

    bool linked() const { return next_ != this; }
    void unlink() {
      previous_->next_ = next_;
      next_->previous_ = previous_;
      previous_ = next_ = this;
    }

   private:
    friend IntrusiveQueue;

    T* owner_;
    Node* previous_ = this;
    Node* next_ = this;
  };

  bool empty() const { return !sentinel_.linked(); }

  // One that is queued already keeps its position.
  void push(Node& node) {
    if (node.linked()) return;
    node.previous_ = sentinel_.previous_;
    node.next_ = &sentinel_;
    sentinel_.previous_->next_ = &node;
    sentinel_.previous_ = &node;
  }

  // Null if the queue is empty.
  T* pop() {
    Node* first = sentinel_.next_;
    first->unlink();
    return first->owner_;
  }

  // Only the object that is being visited may be unlinked meanwhile.
  template <typename Visit>
  void forEach(Visit visit) {
    for (Node* next = sentinel_.next_; next != &sentinel_;) {
      T* owner = next->owner_;
      next = next->next_;
      visit(*owner);
    }
  }

 private:
  Node sentinel_{nullptr};
};

}  // namespace sdp::tcp
