// Without rdma-core's headers this directory compiles to nothing but not_built.cc. Only this header and
// verbs.h may be included outside `#if SDP_HAS_RDMA`.
#pragma once

#if !defined(SDP_NO_RDMA) && __has_include(<infiniband/verbs.h>) && __has_include(<rdma/rdma_cma.h>)
#define SDP_HAS_RDMA 1
#else
#define SDP_HAS_RDMA 0
#endif
