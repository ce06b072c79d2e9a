#include "addon/small_writes.h"

#include "addon/values.h"
#include "hooks/access.h"

namespace sdp::addon {
namespace {

// An error is kept for the write that Node makes next, so that Node reports it in its own way.
int64_t writeNow(int fd, std::byte* bytes, size_t size) {
  const hooks::Access socket(fd);
  if (!socket) return 0;
  const iovec piece{bytes, size};
  Gather gather({&piece, 1});
  const int64_t count = socket->write(gather);
  if (count < 0 && count != -EAGAIN) socket->stream().keepError(static_cast<int>(-count));
  return std::max<int64_t>(count, 0);
}

// It uses N-API directly, since node-addon-api would double the cost of the call.
napi_value writeStaged(napi_env env, napi_callback_info call) {
  std::array<napi_value, 2> arguments{};
  size_t count = arguments.size();
  void* stage = nullptr;
  napi_get_cb_info(env, call, &count, arguments.data(), nullptr, &stage);
  int fd = -1;
  uint32_t size = 0;
  napi_get_value_int32(env, arguments[0], &fd);
  napi_get_value_uint32(env, arguments[1], &size);
  napi_value written = nullptr;
  napi_create_uint32(env, writeNow(fd, static_cast<std::byte*>(stage), size), &written);
  return written;
}

Napi::Value writerOf(const Napi::CallbackInfo& call) {
  napi_value writer = nullptr;
  napi_create_function(call.Env(), nullptr, 0, writeStaged, bytesOf(call[0]).data(), &writer);
  return {call.Env(), writer};
}

}  // namespace

void defineSmallWrites(Napi::Object& exports) {
  exports.Set("writerOf", Napi::Function::New<writerOf>(exports.Env()));
}

}  // namespace sdp::addon
