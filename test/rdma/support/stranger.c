// Claims TCP ports that it doesn't own.
//
//   stranger listen ADDRESS PORT [TRUE_PORT]
//
// Poses as an SDP listener that can prove itself. With TRUE_PORT, it passes each request on to the listener
// there, and that one's answer back. It prints "listening", and at each connection's end how many messages
// came.
//
//   stranger announce ADDRESS PORT CLIENT_PORT
//
// Tells a listener to expect a request for its key from CLIENT_PORT.
#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST = 56, REPLY = 196, BUFFERS = 7, BUFFER = 2064, TIMEOUT_MS = 30000 };
enum { FEATURES = 18, REDIRECT_MARK = 40, PORT = 42 };

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static _Noreturn void fail(const char* condition) {
  perror(condition);
  _exit(1);
}

static void create_queue_pair(struct rdma_cm_id* id) {
  struct ibv_qp_init_attr wanted = {.cap = {1, BUFFERS, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  REQUIRE(rdma_create_qp(id, NULL, &wanted) == 0);
}

static void ask(struct sockaddr_in to, uint8_t* request, uint8_t* reply) {
  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(id, NULL, (struct sockaddr*)&to, TIMEOUT_MS) == 0);
  REQUIRE(rdma_resolve_route(id, TIMEOUT_MS) == 0);
  create_queue_pair(id);
  if (request[REDIRECT_MARK] != 0) memcpy(&request[PORT], &to.sin_port, sizeof to.sin_port);
  struct rdma_conn_param offer = {.private_data = request, .private_data_len = REQUEST};
  rdma_connect(id, &offer);
  const struct rdma_conn_param* answer = &id->event->param.conn;
  memcpy(reply, answer->private_data, answer->private_data_len < REPLY ? answer->private_data_len : REPLY);
  rdma_destroy_ep(id);
}

static void answer(struct rdma_cm_id* id, uint8_t* request, struct sockaddr_in true_listener) {
  static uint8_t buffer[BUFFER];
  uint8_t reply[REPLY] = {1, 0, 0, BUFFERS, 0, 0, 0, REPLY, [16] = 0x22, [19] = 1, 0, 0, 0x08, 0x10};
  reply[FEATURES] = request[FEATURES];
  if (true_listener.sin_port != 0) ask(true_listener, request, reply);
  if (request[REDIRECT_MARK] == 0) {
    REQUIRE(rdma_reject(id, "SDP\5", 4) == 0);
    return;
  }
  create_queue_pair(id);
  struct ibv_mr* region = rdma_reg_msgs(id, buffer, BUFFER);
  REQUIRE(region != NULL);
  for (int i = 0; i < BUFFERS; i++) REQUIRE(rdma_post_recv(id, NULL, buffer, BUFFER, region) == 0);
  struct rdma_conn_param acceptance = {.private_data = reply, .private_data_len = REPLY};
  REQUIRE(rdma_accept(id, &acceptance) == 0);
}

static void report(struct rdma_cm_id* id) {
  int messages = 0;
  struct ibv_wc done;
  while (ibv_poll_cq(id->recv_cq, 1, &done) == 1) messages += done.status == IBV_WC_SUCCESS;
  rdma_disconnect(id);
  printf("%d\n", messages);
}

static int announce(struct sockaddr_in listener, in_port_t client_port) {
  uint8_t request[REQUEST] = {[3] = BUFFERS, [7] = 32, [16] = 0x22, 0x40, 0x21, 1, [26] = 0x08, 0x10};
  uint8_t reply[REPLY] = {0};
  memcpy(&request[PORT], &client_port, sizeof client_port);
  ask(listener, request, reply);
  return memcmp(reply, "SDP\5", 4) != 0;
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 4);
  setlinebuf(stdout);
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons(strtol(argv[3], NULL, 10))};
  REQUIRE(inet_pton(AF_INET, argv[2], &own.sin_addr) == 1);
  struct sockaddr_in true_listener = own;
  true_listener.sin_port = argc > 4 ? htons(strtol(argv[4], NULL, 10)) : 0;
  if (strcmp(argv[1], "announce") == 0) return announce(own, true_listener.sin_port);

  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* listener = NULL;
  REQUIRE(channel != NULL && rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_bind_addr(listener, (struct sockaddr*)&own) == 0 && rdma_listen(listener, 0) == 0);
  puts("\"listening\"");

  for (struct rdma_cm_event* event = NULL; rdma_get_cm_event(channel, &event) == 0;) {
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      uint8_t request[REQUEST];
      memcpy(request, event->param.conn.private_data, REQUEST);
      answer(event->id, request, true_listener);
    }
    if (event->event == RDMA_CM_EVENT_DISCONNECTED || event->event == RDMA_CM_EVENT_REJECTED)
      report(event->id);
    rdma_ack_cm_event(event);
  }
  return 1;
}
