// An rdma_cm id whose slow calls, its destruction among them, are made on other threads.
#pragma once

#include <memory>

#include "fabric/verbs/blocking_calls.h"
#include "fabric/verbs/data_path.h"

namespace sdp::verbs {

// Once this is destroyed its handler hears nothing more. The id itself goes when its calls have returned.
class AsyncId {
 public:
  AsyncId(BlockingCalls& calls, CmId id);
  AsyncId(const AsyncId&) = delete;
  AsyncId& operator=(const AsyncId&) = delete;
  ~AsyncId() { get()->context = nullptr; }

  rdma_cm_id* get() const;
  // Whether another thread may be inside a call on it.
  bool busy() const { return shared_.use_count() > 1; }
  // An event that the call causes may come before `done`.
  void start(std::function<int(rdma_cm_id*)> call, BlockingCalls::Done done);
  // Keeps the id's queue pair, with its buffers, until it can be destroyed without waiting.
  void destroyWith(std::unique_ptr<DataPath> data);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace sdp::verbs
