// A second SDP implementation, for tests. It shares no code with the product, and behaves as the kernel
// drivers do: their credit rule, rings of 64, no feature bits. Only the short Hello is the product's.
//
//   peer listen|connect ADDRESS PORT slow-start|fixed BYTES
//
// Sends BYTES of a pattern, checks that all it receives is the same pattern, and prints a JSON summary.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HELLO, HELLO_ACK, DISCONN, CHRCVBUF = 0x0b, CHRCVBUF_ACK, DATA = 0xff };
enum { BSDH = 16, RING = 64, FLOOR = 2, SMALL = 2048, LARGE = 32768, SLOT = LARGE + BSDH };
enum { WINDOW = 65536, WINDOW_SCALE = 16, SHORT_HELLO = 32, ACK_LENGTH = 196, SILENCE_MS = 60000 };

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static uint8_t slots[2 * RING][SLOT];  // Receive ring, then send ring.
static struct rdma_cm_id* id;
static struct ibv_cq* cq;
static struct ibv_mr* mr;

// Sizes count payload only. Sequence numbers double as ring positions.
static struct {
  uint64_t bytes, total;
  uint32_t mseq, completed, acked, size, asked_at, resizes;
  int credits;
  bool may_ask, asking, closed;
} tx;
static struct {
  uint64_t bytes;
  uint32_t mseq, posted, size, window, ack_at, resizes, updates;
  int peer_credits;
  bool ack_owed, closed;
} rx;

static _Noreturn void fail(const char* condition, int line) {
  fprintf(stderr, "peer.c:%d: not so: %s (sent %u, received %u, credits %d, errno: %m)\n", line, condition,
          tx.mseq, rx.mseq, tx.credits);
  _exit(1);
}

static uint8_t pattern(uint64_t offset) { return offset % 251; }
static int posted(void) { return (int)(rx.posted - rx.mseq); }

static uint32_t get(const uint8_t* at, int size) {
  uint32_t value = 0;
  for (int i = 0; i < size; i++) value = value << 8 | at[i];
  return value;
}

static void put(uint8_t* at, int size, uint32_t value) {
  for (int i = size - 1; i >= 0; i--, value >>= 8) at[i] = value;
}

static void put_header(uint8_t* at, uint8_t mid, uint32_t length) {
  at[0] = mid;
  at[1] = 0;
  put(at + 2, 2, posted());
  put(at + 4, 4, length);
  put(at + 8, 4, tx.mseq);
  put(at + 12, 4, rx.mseq);
  rx.peer_credits = posted();
}

static void post_receives(void) {
  while (posted() < RING && (posted() - FLOOR) * (int)(rx.size + BSDH) < (int)rx.window) {
    struct ibv_sge sge = {(uintptr_t)slots[rx.posted++ % RING], rx.size + BSDH, mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
    REQUIRE(ibv_post_recv(id->qp, &wr, &bad) == 0);
  }
}

static uint8_t* next_payload(void) { return slots[RING + tx.mseq % RING] + BSDH; }
static bool can_send(int credits) { return tx.credits >= credits && tx.mseq - tx.completed < RING; }

static void send_message(uint8_t mid, uint32_t payload) {
  uint8_t* message = next_payload() - BSDH;
  tx.mseq++;
  tx.credits--;
  put_header(message, mid, BSDH + payload);
  struct ibv_sge sge = {(uintptr_t)message, BSDH + payload, mr->lkey};
  struct ibv_send_wr wr = {
      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr* bad;
  REQUIRE(ibv_post_send(id->qp, &wr, &bad) == 0);
}

static void send_size(uint8_t mid, uint32_t size) {
  put(next_payload(), 4, size);
  send_message(mid, 4);
}

static void send_what_is_due(void) {
  if (rx.ack_owed && rx.mseq >= rx.ack_at && can_send(2)) {
    rx.ack_owed = false;
    send_size(CHRCVBUF_ACK, rx.size);
  }
  while (tx.bytes < tx.total && can_send(3)) {
    uint32_t size = tx.total - tx.bytes < tx.size ? tx.total - tx.bytes : tx.size;
    uint8_t* payload = next_payload();
    for (uint32_t i = 0; i < size; i++) payload[i] = pattern(tx.bytes++);
    send_message(DATA, size);
  }
  bool starved = tx.bytes < tx.total && tx.credits == 2 && can_send(2);
  if (starved && tx.may_ask && !tx.asking && tx.size < LARGE && tx.mseq - tx.asked_at > 16) {
    tx.asking = true;
    tx.asked_at = tx.mseq;
    send_size(CHRCVBUF, LARGE);
  }
  if (tx.bytes == tx.total && !tx.closed && can_send(2)) {
    tx.closed = true;
    send_message(DISCONN, 0);
  }
  int known = rx.peer_credits;
  bool update_due = known <= 2 ? known < posted() : known + known / 2 < posted();
  if (update_due && !(tx.closed && rx.closed) && can_send(1)) send_message(DATA, 0);
}

static void on_resize_request(uint32_t wanted) {
  REQUIRE(!rx.ack_owed);
  REQUIRE(wanted >= rx.size);  // Shrinking is a feature that was not offered.
  rx.ack_owed = true;
  if (wanted == rx.size || rx.size == LARGE) return;
  rx.size = wanted < LARGE ? wanted : LARGE;
  rx.window = WINDOW * WINDOW_SCALE;
  rx.ack_at = rx.posted + 1;  // Every small buffer, and one more.
  rx.resizes++;
}

static void on_message(uint32_t length) {
  const uint8_t* message = slots[rx.mseq % RING];
  const uint8_t* payload = message + BSDH;
  uint32_t size = length - BSDH, ack = get(message + 12, 4);
  REQUIRE(length >= BSDH && get(message + 4, 4) == length && message[1] == 0);
  rx.mseq++;
  REQUIRE(get(message + 8, 4) == rx.mseq);
  REQUIRE(ack >= tx.acked && ack <= tx.mseq);
  tx.acked = ack;
  tx.credits = (int)get(message + 2, 2) - (int)(tx.mseq - ack);
  REQUIRE(tx.credits >= 0);
  rx.peer_credits--;

  if (message[0] == DATA) {
    REQUIRE(size == 0 || !rx.closed);
    rx.updates += size == 0;
    for (uint32_t i = 0; i < size; i++) REQUIRE(payload[i] == pattern(rx.bytes + i));
    rx.bytes += size;
  } else if (message[0] == DISCONN) {
    REQUIRE(size == 0 && !rx.closed);
    rx.closed = true;
  } else if (message[0] == CHRCVBUF) {
    REQUIRE(size == 4);
    on_resize_request(get(payload, 4));
  } else {
    REQUIRE(message[0] == CHRCVBUF_ACK && size == 4 && tx.asking);
    uint32_t granted = get(payload, 4);
    tx.asking = false;
    if (granted <= tx.size) return;
    tx.size = granted < LARGE ? granted : LARGE;
    tx.resizes++;
  }
}

static void drain_completions(void) {
  struct ibv_wc wc;
  while (ibv_poll_cq(cq, 1, &wc) == 1) {
    if (wc.status != IBV_WC_SUCCESS) {
      // Once both streams have ended, the peer may be gone before our last send is acknowledged.
      if (tx.closed && rx.closed) continue;
      fail(ibv_wc_status_str(wc.status), __LINE__);
    }
    if (wc.opcode == IBV_WC_RECV)
      on_message(wc.byte_len);
    else
      tx.completed++;
  }
}

static void create_queue_pair(void) {
  struct ibv_pd* pd = ibv_alloc_pd(id->verbs);
  struct ibv_comp_channel* channel = ibv_create_comp_channel(id->verbs);
  REQUIRE(pd && channel && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
  cq = ibv_create_cq(id->verbs, 2 * RING, NULL, channel, 0);
  mr = ibv_reg_mr(pd, slots, sizeof slots, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_qp_init_attr attr = {
      .send_cq = cq, .recv_cq = cq, .cap = {RING, RING, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  REQUIRE(cq && mr && rdma_create_qp(id, pd, &attr) == 0);
  post_receives();
}

static void read_greeting(const struct rdma_conn_param* param, uint8_t mid, uint32_t length) {
  const uint8_t* hello = param->private_data;
  REQUIRE(param->private_data_len >= length && hello[0] == mid && get(hello + 4, 4) == length);
  REQUIRE(get(hello + 8, 4) == 0 && get(hello + 12, 4) == 0 && hello[16] >> 4 == 2 && hello[19] != 0);
  uint32_t size = get(hello + (mid == HELLO ? 24 : 20), 4);
  tx.credits = (int)get(hello + 2, 2);
  REQUIRE(size > BSDH && tx.credits >= 3);
  tx.size = size < SLOT ? size - BSDH : LARGE;
}

static void await_event(struct rdma_event_channel* channel, enum rdma_cm_event_type type, bool client) {
  struct rdma_cm_event* event;
  REQUIRE(rdma_get_cm_event(channel, &event) == 0);
  if (event->event != type) fail(rdma_event_str(event->event), __LINE__);
  id = event->id;
  if (type == RDMA_CM_EVENT_CONNECT_REQUEST) read_greeting(&event->param.conn, HELLO, SHORT_HELLO);
  if (type == RDMA_CM_EVENT_ESTABLISHED && client) read_greeting(&event->param.conn, HELLO_ACK, ACK_LENGTH);
  rdma_ack_cm_event(event);
}

static void establish(bool client, const char* address, const char* port) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct addrinfo hints = {.ai_flags = AI_NUMERICHOST}, *found;
  REQUIRE(channel && getaddrinfo(address, port, &hints, &found) == 0);
  REQUIRE(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  if (client) {
    REQUIRE(rdma_resolve_addr(id, NULL, found->ai_addr, SILENCE_MS) == 0);
    await_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, client);
    REQUIRE(rdma_resolve_route(id, SILENCE_MS) == 0);
    await_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, client);
  } else {
    REQUIRE(rdma_bind_addr(id, found->ai_addr) == 0 && rdma_listen(id, 1) == 0);
    puts("\"listening\"");
    fflush(stdout);
    await_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST, client);
  }
  create_queue_pair();

  uint8_t hello[ACK_LENGTH] = {[16] = 0x22, [19] = 1};
  uint8_t length = client ? SHORT_HELLO : ACK_LENGTH;
  put_header(hello, client ? HELLO : HELLO_ACK, length);
  put(hello + 20, 4, rx.size + BSDH);
  if (client) {
    hello[17] = found->ai_family == AF_INET ? 0x40 : 0x60;
    put(hello + 24, 4, rx.size + BSDH);
    put(hello + 28, 2, ntohs(rdma_get_src_port(id)));
  }
  freeaddrinfo(found);
  // With no retry for a missing receive, a credit bug in the other end is fatal at once.
  struct rdma_conn_param param = {.private_data = hello, .private_data_len = length, .retry_count = 5};
  REQUIRE((client ? rdma_connect(id, &param) : rdma_accept(id, &param)) == 0);
  await_event(channel, RDMA_CM_EVENT_ESTABLISHED, client);
}

static void stream(void) {
  struct pollfd fds[] = {{cq->channel->fd, POLLIN, 0}, {id->channel->fd, POLLIN, 0}};
  bool closed_first = false;
  for (;;) {
    struct ibv_cq* event_cq;
    void* context;
    while (ibv_get_cq_event(cq->channel, &event_cq, &context) == 0) ibv_ack_cq_events(cq, 1);
    REQUIRE(ibv_req_notify_cq(cq, 0) == 0);
    drain_completions();
    // Checked after the drain, since the event can overtake data.
    if (fds[1].revents) {
      await_event(id->channel, RDMA_CM_EVENT_DISCONNECTED, false);
      break;
    }
    post_receives();
    send_what_is_due();
    closed_first |= tx.closed && !rx.closed;
    if (closed_first && rx.closed && tx.completed == tx.mseq) break;
    REQUIRE(poll(fds, 2, SILENCE_MS) > 0);
  }
  REQUIRE(tx.closed && rx.closed);
  rdma_disconnect(id);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 6);
  bool client = strcmp(argv[1], "connect") == 0;
  tx.may_ask = strcmp(argv[4], "slow-start") == 0;
  REQUIRE((client || strcmp(argv[1], "listen") == 0) && (tx.may_ask || strcmp(argv[4], "fixed") == 0));
  tx.total = strtoull(argv[5], NULL, 10);
  rx.size = tx.may_ask ? SMALL : LARGE;
  rx.window = tx.may_ask ? WINDOW : WINDOW * WINDOW_SCALE;

  establish(client, argv[2], argv[3]);
  stream();
  printf("{\"sent\":%llu,\"received\":%llu,\"sendSize\":%u,\"recvSize\":%u,", (unsigned long long)tx.bytes,
         (unsigned long long)rx.bytes, tx.size, rx.size);
  printf("\"sendResizes\":%u,\"recvResizes\":%u,\"messages\":%u,\"creditUpdates\":%u}\n", tx.resizes,
         rx.resizes, rx.mseq, rx.updates);
  return 0;
}
