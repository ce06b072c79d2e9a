// Another user, who claims TCP ports and connections that it doesn't own.
//
//   stranger listen ADDRESS PORT
//
// Takes a server's RDMA port, and answers each offer with a claim that it can't sign. It prints "listening",
// and then for each claim whether the client has taken it.
//
//   stranger offer ADDRESS PORT CLIENT_PORT
//
// Offers the TCP connection from this host's CLIENT_PORT to that server as its own. It prints the token of
// the server's claim, and leaves the claim waiting.
#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST = 44, BUFFERS = 7, TIMEOUT_MS = 30000, MARK = 0x43, OFFER = 1, CLAIM = 2 };
enum { TOKEN = 2, OWN_PORT = 4, PEER_PORT = 6, CONTACT_PORT = 8, KEY_ID = 16 };

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static _Noreturn void fail(const char* condition) {
  perror(condition);
  _exit(1);
}

static int ask(struct sockaddr_in to, const uint8_t* request) {
  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(id, NULL, (struct sockaddr*)&to, TIMEOUT_MS) == 0);
  REQUIRE(rdma_resolve_route(id, TIMEOUT_MS) == 0);
  struct ibv_qp_init_attr wanted = {.cap = {1, BUFFERS, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  REQUIRE(rdma_create_qp(id, NULL, &wanted) == 0);
  struct rdma_conn_param parameters = {.private_data = request, .private_data_len = REQUEST};
  const int accepted = rdma_connect(id, &parameters) == 0;
  rdma_destroy_ep(id);
  return accepted;
}

static struct rdma_cm_id* listen_at(struct sockaddr_in own) {
  struct rdma_cm_id* listener = NULL;
  REQUIRE(rdma_create_id(rdma_create_event_channel(), &listener, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_bind_addr(listener, (struct sockaddr*)&own) == 0 && rdma_listen(listener, 0) == 0);
  return listener;
}

static struct rdma_cm_id* next_request(struct rdma_cm_id* listener, uint8_t* request) {
  for (struct rdma_cm_id* id = NULL;;) {
    struct rdma_cm_event* event = NULL;
    REQUIRE(rdma_get_cm_event(listener->channel, &event) == 0);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      memcpy(request, event->param.conn.private_data, REQUEST);
      id = event->id;
    }
    rdma_ack_cm_event(event);
    if (id != NULL) return id;
  }
}

static _Noreturn void pose_as_server(struct sockaddr_in own) {
  struct rdma_cm_id* listener = listen_at(own);
  puts("\"listening\"");
  for (;;) {
    uint8_t offer[REQUEST];
    struct rdma_cm_id* id = next_request(listener, offer);
    struct sockaddr_in client = *(struct sockaddr_in*)rdma_get_peer_addr(id);
    memcpy(&client.sin_port, &offer[CONTACT_PORT], 2);
    REQUIRE(rdma_reject(id, "SDP\5", 4) == 0);
    uint8_t claim[REQUEST] = {MARK, CLAIM, 0xb0, 0x01, [11] = BUFFERS, [34] = 0x08, 0x10};
    memcpy(&claim[OWN_PORT], &offer[PEER_PORT], 2);
    memcpy(&claim[PEER_PORT], &offer[OWN_PORT], 2);
    memcpy(&claim[KEY_ID], &offer[KEY_ID], 8);
    puts(ask(client, claim) ? "true" : "false");
  }
}

static _Noreturn void pose_as_client(struct sockaddr_in server, in_port_t client_port) {
  struct rdma_cm_id* listener = listen_at((struct sockaddr_in){.sin_family = AF_INET});
  const in_port_t contact_port = rdma_get_src_port(listener);
  uint8_t request[REQUEST] = {MARK, OFFER};
  memcpy(&request[OWN_PORT], &client_port, 2);
  memcpy(&request[PEER_PORT], &server.sin_port, 2);
  memcpy(&request[CONTACT_PORT], &contact_port, 2);
  REQUIRE(!ask(server, request));
  puts("\"offered\"");
  next_request(listener, request);
  printf("%d\n", request[TOKEN]);
  for (;;) pause();
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 4);
  setlinebuf(stdout);
  struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(strtol(argv[3], NULL, 10))};
  REQUIRE(inet_pton(AF_INET, argv[2], &server.sin_addr) == 1);
  if (argc > 4) pose_as_client(server, htons(strtol(argv[4], NULL, 10)));
  pose_as_server(server);
}
