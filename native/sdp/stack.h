#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "fabric/budget.h"
#include "sdp/counters.h"
#include "sdp/settings.h"

namespace sdp {

class Stack;
namespace resume {
class Registry;
}

// Something that the stack owns, and runs when it is woken or its time has come.
class Task {
 public:
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // Asks for one run, in the stack's next round.
  void wake();

 protected:
  explicit Task(Stack& stack) : stack_(stack) {}

  // The only place where a task learns the time.
  virtual void run(Time now) = 0;
  // Whether exiting now would lose something that a program was told had been sent.
  virtual bool hasUnsent() { return false; }
  // The process is about to exit, or to exec.
  virtual void onExit() {}

  // An earlier request stands, so run() checks its own deadlines and asks again.
  void wakeAt(Time deadline) {
    if (deadline < alarm_) setAlarm(deadline);
  }
  // It is destroyed in the next round, and never run again.
  void retire();

  Stack& stack_;

 private:
  friend class Stack;
  void setAlarm(Time deadline);

  std::list<std::unique_ptr<Task>>::iterator owner_;
  std::multimap<Time, Task*>::iterator timer_;
  Time alarm_ = kNever;
  bool woken_ = false;
  bool retired_ = false;
};

// All of one event loop's SDP. It makes no system call and reads no clock; its driver repeats:
//   poll the fabrics, run(), and when nothing is ready(), sleep until a fabric's event or deadline().
// Fabric events only record what happened. Owners hear of it from run(), where they may call anything but
// run(). Destroy acceptors first, then the stack, then the fabrics.
class Stack {
 public:
  explicit Stack(Budget& budget) : budget_(budget) {}

  template <typename T, typename... Arguments>
  T& create(Arguments&&... arguments) {
    auto task = std::make_unique<T>(*this, std::forward<Arguments>(arguments)...);
    T& created = *task;
    static_cast<Task&>(created).owner_ = tasks_.insert(tasks_.end(), std::move(task));
    return created;
  }

  // One round: the tasks woken so far, then those whose time has come. Says whether there were any.
  bool run(Time now);
  bool ready() const { return !woken_.empty(); }
  Time deadline() const { return timers_.empty() ? kNever : timers_.begin()->first; }
  bool hasUnsent() const;
  void onExit();

  Budget& budget() { return budget_; }
  Counters& counters() { return counters_; }
  // Without one, no stream can resume.
  resume::Registry* registry() const { return registry_; }
  void setRegistry(resume::Registry& registry) { registry_ = &registry; }

 private:
  friend class Task;

  Budget& budget_;
  Counters counters_;
  resume::Registry* registry_ = nullptr;
  std::vector<Task*> woken_;
  std::vector<Task*> running_;
  std::multimap<Time, Task*> timers_;
  std::list<std::unique_ptr<Task>> tasks_;
};

inline void Task::wake() {
  if (woken_) return;
  woken_ = true;
  stack_.woken_.push_back(this);
}

}  // namespace sdp
