// Preloaded, this makes Soft-RoCE behave as the family of adapters that SDP_TEST_ADAPTER names. The traits
// are those of rdma-core 56's providers and Linux 6.12's drivers. Connections are still set up as RoCE's are.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_reg_mr

enum { KIB = 1024, PAGE = 4096, ANY_SIZE = 512 };

struct profile {
  const char* name;
  uint32_t max_inline;    // more is refused
  bool silent_refusal;    // and errno is left as it was
  bool grants_no_inline;  // whatever was asked for
  bool ignores_inline;    // the flag, and there is no ibv_query_qp
  bool claims_windows;
  bool has_windows;
  bool refuses_key_0;      // even for a Write of no bytes
  int failed_post_result;  // for a queue pair in the error state, where others flush the work
  bool short_polls;        // gives fewer completions than were asked for and are there
  bool no_connections;
  bool old_kernel;  // before 5.12, fork() takes registered pages from under the adapter
  // Locked memory: a queue pair's rings at sdp-net's depths, and a completion queue of n entries, whose ring
  // has n * cq_factor + cq_extra, rounded up to a power of two.
  size_t qp_bytes, cqe_bytes, cq_factor, cq_extra;
};

// clang-format off
static const struct profile profiles[] = {
  {"mlx5", .max_inline = ANY_SIZE, .claims_windows = true, .has_windows = true,
   .qp_bytes = 36 * (size_t)KIB, .cqe_bytes = 64, .cq_factor = 1, .cq_extra = 1},
  {"irdma", .max_inline = 101, .refuses_key_0 = true,
   .qp_bytes = 40 * (size_t)KIB, .cqe_bytes = 32, .cq_factor = 2, .cq_extra = 2},
  {"bnxt_re", .max_inline = 96, .silent_refusal = true, .claims_windows = true,
   .qp_bytes = 52 * (size_t)KIB, .cqe_bytes = 32, .cq_factor = 2, .cq_extra = 1},
  {"cxgb4", .max_inline = 280, .refuses_key_0 = true, .failed_post_result = -EINVAL},
  // In its RoCE v2 mode. Otherwise it is an iWARP device, as siw is.
  {"erdma", .max_inline = 96, .refuses_key_0 = true, .failed_post_result = -EIO,
   .qp_bytes = 12 * (size_t)KIB, .cqe_bytes = 32, .cq_factor = 1},
  {"mana", .max_inline = ANY_SIZE, .ignores_inline = true, .short_polls = true,
   .qp_bytes = 20 * (size_t)KIB, .cqe_bytes = 64, .cq_factor = 1},
  {"hfi1", .max_inline = ANY_SIZE, .grants_no_inline = true},
  {"efa", .no_connections = true},
  {"old-kernel", .max_inline = ANY_SIZE, .claims_windows = true, .has_windows = true, .old_kernel = true},
};
// clang-format on

static const struct profile* profile;
static void* (*real_dlopen)(const char*, int);
static void* verbs;
static struct ibv_context_ops rxe;
static bool fork_safe;

#define REAL(name) ((__typeof__(&(name)))dlsym(verbs, #name))

static void require(bool condition, const char* otherwise) {
  if (condition) return;
  fputs(otherwise, stderr);
  abort();
}

__attribute__((constructor)) static void start(void) {
  const char* name = getenv("SDP_TEST_ADAPTER");  // NOLINT(concurrency-mt-unsafe): there is one thread
  for (size_t i = 0; name && i < sizeof profiles / sizeof *profiles; i++) {
    if (strcmp(name, profiles[i].name) == 0) profile = &profiles[i];
  }
  require(profile, "SDP_TEST_ADAPTER names no profile\n");
  real_dlopen = (__typeof__(real_dlopen))dlsym(RTLD_NEXT, "dlopen");
  verbs = real_dlopen("libibverbs.so.1", RTLD_NOW);
}

// Whoever opens libibverbs gets this library, and through it whatever of the real one is not replaced here.
void* dlopen(const char* file, int mode) {
  Dl_info self;
  if (file && strcmp(file, "libibverbs.so.1") == 0 && dladdr(profiles, &self)) file = self.dli_fname;
  return real_dlopen(file, mode);
}

// Soft-RoCE's rings are the kernel's, so a registration of the same size takes their place in its accounts.
struct ring {
  const void* owner;
  struct ibv_mr* region;
  struct ring* next;
};
static struct ring* rings;
static pthread_mutex_t rings_lock = PTHREAD_MUTEX_INITIALIZER;

static bool lock_ring(struct ibv_context* context, const void* owner, size_t bytes) {
  static _Alignas(PAGE) char pages[4 << 20];
  if (bytes == 0) return true;
  struct ibv_pd* domain = ibv_alloc_pd(context);
  struct ibv_mr* region = domain ? REAL(ibv_reg_mr)(domain, pages, bytes, 0) : NULL;
  if (!region) {
    if (domain) ibv_dealloc_pd(domain);
    return false;
  }
  struct ring* ring = malloc(sizeof *ring);
  pthread_mutex_lock(&rings_lock);
  *ring = (struct ring){owner, region, rings};
  rings = ring;
  pthread_mutex_unlock(&rings_lock);
  return true;
}

static void unlock_ring(const void* owner) {
  pthread_mutex_lock(&rings_lock);
  struct ring** link = &rings;
  while (*link && (*link)->owner != owner) link = &(*link)->next;
  struct ring* ring = *link;
  if (ring) *link = ring->next;
  pthread_mutex_unlock(&rings_lock);
  if (!ring) return;
  struct ibv_pd* domain = ring->region->pd;
  ibv_dereg_mr(ring->region);
  ibv_dealloc_pd(domain);
  free(ring);
}

static void* fail(int error) {
  errno = error;
  return NULL;
}

static bool refuses_work(struct ibv_qp* qp) {
  struct ibv_qp_attr now;
  struct ibv_qp_init_attr initial;
  return profile->failed_post_result != 0 && ibv_query_qp(qp, &now, IBV_QP_STATE, &initial) == 0 &&
         now.qp_state == IBV_QPS_ERR;
}

static int post_send(struct ibv_qp* qp, struct ibv_send_wr* first, struct ibv_send_wr** refused) {
  *refused = first;
  if (refuses_work(qp)) return profile->failed_post_result;
  for (struct ibv_send_wr* request = first; request; request = request->next) {
    if (profile->ignores_inline || profile->grants_no_inline) request->send_flags &= ~IBV_SEND_INLINE;
    if (request->opcode == IBV_WR_BIND_MW && !profile->has_windows) return -EINVAL;
    if (request->opcode == IBV_WR_RDMA_WRITE && request->wr.rdma.rkey == 0 && profile->refuses_key_0) {
      return EINVAL;
    }
  }
  return rxe.post_send(qp, first, refused);
}

static int post_recv(struct ibv_qp* qp, struct ibv_recv_wr* first, struct ibv_recv_wr** refused) {
  *refused = first;
  return refuses_work(qp) ? profile->failed_post_result : rxe.post_recv(qp, first, refused);
}

static int poll_cq(struct ibv_cq* cq, int count, struct ibv_wc* completions) {
  return rxe.poll_cq(cq, profile->short_polls && count > 3 ? 3 : count, completions);
}

static struct ibv_mw* alloc_mw(struct ibv_pd* domain, enum ibv_mw_type type) {
  return profile->has_windows ? rxe.alloc_mw(domain, type) : fail(EOPNOTSUPP);
}

struct ibv_context* ibv_open_device(struct ibv_device* device) {
  struct ibv_context* context = REAL(ibv_open_device)(device);
  if (!context) return NULL;
  if (profile->no_connections) device->transport_type = IBV_TRANSPORT_UNSPECIFIED;
  rxe = context->ops;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.poll_cq = poll_cq;
  context->ops.alloc_mw = alloc_mw;
  return context;
}

int ibv_query_device(struct ibv_context* context, struct ibv_device_attr* device_attr) {
  const int result = REAL(ibv_query_device)(context, device_attr);
  if (!profile->claims_windows) device_attr->device_cap_flags &= ~IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  return result;
}

struct ibv_cq* ibv_create_cq(struct ibv_context* context, int cqe, void* cq_context,
                             struct ibv_comp_channel* channel, int comp_vector) {
  require(fork_safe || !profile->old_kernel, "a ring was made before ibv_fork_init\n");
  size_t entries = 1;
  while (entries < cqe * profile->cq_factor + profile->cq_extra) entries *= 2;
  struct ibv_cq* cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
  if (!cq || lock_ring(context, cq, entries * profile->cqe_bytes)) return cq;
  const int error = errno;
  ibv_destroy_cq(cq);
  return fail(error);
}

int ibv_resize_cq(struct ibv_cq* cq, int cqe) {
  require(!cq && !cqe, "a completion queue was resized\n");
  return EINVAL;
}

int ibv_destroy_cq(struct ibv_cq* cq) {
  unlock_ring(cq);
  return REAL(ibv_destroy_cq)(cq);
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* qp_init_attr) {
  struct ibv_qp_cap* cap = &qp_init_attr->cap;
  if (profile->no_connections) return fail(EOPNOTSUPP);
  if (cap->max_inline_data > profile->max_inline) return profile->silent_refusal ? NULL : fail(EINVAL);
  const uint32_t granted = profile->grants_no_inline ? 0 : cap->max_inline_data;
  struct ibv_qp* qp = REAL(ibv_create_qp)(pd, qp_init_attr);
  cap->max_inline_data = granted;
  if (!qp || lock_ring(pd->context, qp, profile->qp_bytes)) return qp;
  const int error = errno;
  ibv_destroy_qp(qp);
  return fail(error);
}

int ibv_query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask,
                 struct ibv_qp_init_attr* init_attr) {
  return profile->ignores_inline ? EOPNOTSUPP : REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);
}

int ibv_destroy_qp(struct ibv_qp* qp) {
  unlock_ring(qp);
  return REAL(ibv_destroy_qp)(qp);
}

enum ibv_fork_status ibv_is_fork_initialized(void) {
  if (!profile->old_kernel) return REAL(ibv_is_fork_initialized)();
  return fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void) {
  const int result = REAL(ibv_fork_init)();
  fork_safe = result == 0;
  return result;
}
