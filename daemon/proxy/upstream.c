#include "proxy/upstream.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* A host that never answers is given up after 31 s, where Linux would take 127 s. */
enum { SYN_RETRIES = 4 };

#define LOOKUP_GAP_NS NS_PER_SECOND

static const struct addrinfo HINTS = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};

/* One attempt, at one address. */
struct dial {
    uv_poll_t poll;
    int fd;
    struct dial_plan {
        struct upstream *upstream;
        uv_loop_t *loop;
        struct dial **handle;
        dial_callback *callback;
        void *context;
        size_t first, tried;
    } plan;
};

/* Addresses */

static void take_addresses(struct upstream *upstream, const struct addrinfo *found) {
    upstream->count = 0;
    upstream->preferred = 0;
    for (; found && upstream->count < UPSTREAM_ADDRESSES; found = found->ai_next)
        memcpy(&upstream->addresses[upstream->count++], found->ai_addr, found->ai_addrlen);
}

const char *upstream_find(struct upstream *upstream, const char *address) {
    *upstream = (struct upstream){0};
    const char *problem = place_parse(address, &upstream->place);
    if (problem)
        return problem;
    if (upstream->place.path) {
        upstream->addresses[upstream->count++] = place_local_address(&upstream->place);
        return NULL;
    }
    struct addrinfo *found;
    int status = getaddrinfo(upstream->place.host, upstream->place.port, &HINTS, &found);
    if (status)
        return gai_strerror(status);
    take_addresses(upstream, found);
    freeaddrinfo(found);
    return NULL;
}

static void on_looked_up(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found) {
    struct upstream *upstream = lookup->data;
    upstream->is_looking_up = false;
    if (status == 0)
        take_addresses(upstream, found);
    uv_freeaddrinfo(found);
}

/* A container that is started again may have another address. */
static void look_up_again(struct upstream *upstream, uv_loop_t *loop) {
    const struct place *place = &upstream->place;
    if (place->path || upstream->is_looking_up || monotonic_ns() - upstream->looked_up_ns < LOOKUP_GAP_NS)
        return;
    upstream->looked_up_ns = monotonic_ns();
    upstream->lookup.data = upstream;
    upstream->is_looking_up =
        uv_getaddrinfo(loop, &upstream->lookup, on_looked_up, place->host, place->port, &HINTS) == 0;
}

static socklen_t size_of(const union address *address) {
    if (address->any.sa_family == AF_UNIX)
        return sizeof address->local;
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static bool is_wildcard(const union address *address) {
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

/* Only an address of this host can be bound. */
static bool is_of_this_host(union address address) {
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    address.v4.sin_port = 0;
    bool can_bind = bind(fd, &address.any, size_of(&address)) == 0;
    close(fd);
    return can_bind;
}

static bool leads_to(const union address *address, const union address *own) {
    static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port), "one port");
    bool is_same_family = address->any.sa_family == own->any.sa_family;
    if (address->any.sa_family == AF_UNIX || own->any.sa_family == AF_UNIX)
        return is_same_family && file_is_same(address->local.sun_path, own->local.sun_path);
    if (address->v4.sin_port != own->v4.sin_port || (!is_same_family && own->any.sa_family == AF_INET))
        return false;
    if (is_wildcard(own))
        return is_of_this_host(*address);
    /* A connection to a wildcard goes to loopback. */
    return is_same_family &&
           (is_wildcard(address) ? address_is_loopback(&own->any) : !memcmp(address, own, size_of(own)));
}

bool upstream_is(const struct upstream *upstream, int listener) {
    union address own = {.storage = {0}};
    getsockname(listener, &own.any, &(socklen_t){sizeof own});
    for (size_t i = 0; i < upstream->count; i++)
        if (leads_to(&upstream->addresses[i], &own))
            return true;
    return false;
}

/* Connecting */

static size_t index_of(const struct dial_plan *plan) {
    return (plan->first + plan->tried) % plan->upstream->count;
}

static void succeed(const struct dial_plan *plan, int fd) {
    plan->upstream->preferred = index_of(plan);
    plan->callback(plan->context, fd, 0);
}

static void free_dial(uv_handle_t *handle) {
    free(handle);
}

/* Leaves its socket open. */
static void end_dial(struct dial *dial) {
    *dial->plan.handle = NULL;
    uv_close((uv_handle_t *)&dial->poll, free_dial);
}

static void try_addresses(struct dial_plan plan, int error);

static void on_writable(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    struct dial *dial = (struct dial *)poll;
    int error = 0;
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    end_dial(dial);
    if (!error) {
        succeed(&dial->plan, dial->fd);
        return;
    }
    close(dial->fd);
    dial->plan.tried++;
    try_addresses(dial->plan, error);
}

/* Returns 0, or an errno. */
static int await_connection(const struct dial_plan *plan, int fd) {
    struct dial *dial = alloc_zeroed(sizeof *dial);
    int status = uv_poll_init_socket(plan->loop, &dial->poll, fd);
    if (status) {
        free(dial);
        return -status;
    }
    dial->fd = fd;
    dial->plan = *plan;
    *plan->handle = dial;
    uv_poll_start(&dial->poll, UV_WRITABLE, on_writable);
    return 0;
}

/* Likewise. */
static int try_address(const struct dial_plan *plan) {
    const union address *address = &plan->upstream->addresses[index_of(plan)];
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){SYN_RETRIES}, sizeof(int));
    if (connect(fd, &address->any, size_of(address)) == 0) {
        succeed(plan, fd);
        return 0;
    }
    int error = errno == EINPROGRESS ? await_connection(plan, fd) : errno;
    if (error)
        close(fd);
    return error;
}

/* `error` is that of the attempt before. */
static void try_addresses(struct dial_plan plan, int error) {
    for (; plan.tried < plan.upstream->count; plan.tried++) {
        error = try_address(&plan);
        if (!error)
            return;
    }
    look_up_again(plan.upstream, plan.loop);
    plan.callback(plan.context, -1, error);
}

void upstream_dial(struct upstream *upstream, uv_loop_t *loop, struct dial **dial, dial_callback *callback,
                   void *context) {
    try_addresses((struct dial_plan){upstream, loop, dial, callback, context, .first = upstream->preferred}, 0);
}

void upstream_hang_up(struct dial **dial) {
    if (!*dial)
        return;
    int fd = (*dial)->fd;
    end_dial(*dial);
    close(fd);
}
