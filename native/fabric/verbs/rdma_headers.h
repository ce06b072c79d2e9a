// Without rdma-core's headers this directory compiles to nothing but not_built.cc.
#pragma once

#if !defined(SDP_NO_RDMA) && __has_include(<infiniband/verbs.h>) && __has_include(<rdma/rdma_cma.h>)
#define SDP_HAS_RDMA 1
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#else
#define SDP_HAS_RDMA 0
#endif
