#include "base/listener.h"

#include "base/address.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { UNIX_SOCKET_MODE = 0660, SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

const char *listener_parse_option(const struct option_spec *spec, const char *text, void *field) {
    option_text(spec, text, field);
    return place_parse(text, &(struct place){0});
}

/* These return NULL, or why they could not listen. */
static const char *listen_at(struct listeners *listeners, const struct sockaddr *address, socklen_t size) {
    int fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return strerror(errno);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* So that [::] means every address, whatever the host's default. */
    if (address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* Linux makes the file with the socket's mode less the umask, so it is never open to more. */
    if (address->sa_family == AF_UNIX)
        fchmod(fd, UNIX_SOCKET_MODE);
    if (bind(fd, address, size) == 0 && listen(fd, SOMAXCONN) == 0) {
        listeners->fds[listeners->count++] = fd;
        return NULL;
    }
    const char *problem = strerror(errno);
    close(fd);
    return problem;
}

static const char *listen_on_port(struct listeners *listeners, const struct place *place) {
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int status = getaddrinfo(place->host, place->port, &hints, &found);
    if (status)
        return gai_strerror(status);
    /* A name with both kinds of address, as localhost has, gets the one that every client can reach. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET)
        chosen = found;
    const char *problem = listen_at(listeners, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return problem;
}

static bool is_abandoned(const union address *address) {
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd < 0)
        return false;
    bool refused = connect(fd, &address->any, sizeof address->local) != 0 && errno == ECONNREFUSED;
    close(fd);
    return refused;
}

static const char *listen_on_path(struct listeners *listeners, const struct place *place) {
    const char *path = place->path;
    union address address = place_local_address(place);
    struct stat file;
    if (lstat(path, &file) == 0) {
        if (!S_ISSOCK(file.st_mode))
            return "it exists, and is not a socket";
        if (is_abandoned(&address))
            unlink(path); /* a killed daemon leaves its socket behind */
    }
    const char *problem = listen_at(listeners, &address.any, sizeof address.local);
    if (problem)
        return problem;
    if (chmod(path, UNIX_SOCKET_MODE) != 0 || lstat(path, &file) != 0)
        return strerror(errno);
    listeners->own_path = path;
    listeners->own_inode = file.st_ino;
    return NULL;
}

static bool adopt(struct listeners *listeners, int count, struct buffer *error) {
    if (count < 0 || count > LISTENERS_MAX) {
        buffer_printf(error, "socket activation: LISTEN_FDS must count at most %d open sockets", LISTENERS_MAX);
        return false;
    }
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) <= 0) {
            buffer_printf(
                error,
                "socket activation: descriptor %d is not a listening stream socket; use ListenStream= and Accept=no",
                fd);
            return false;
        }
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
        listeners->fds[listeners->count++] = fd;
    }
    return true;
}

bool listeners_open(struct listeners *listeners, const char *flag, const char *address, struct buffer *error) {
    struct place place;
    *listeners = (struct listeners){0};
    int activated = sd_listen_fds(false);
    if (activated)
        return adopt(listeners, activated, error);
    const char *problem = place_parse(address, &place);
    if (!problem)
        problem = place.path ? listen_on_path(listeners, &place) : listen_on_port(listeners, &place);
    if (problem)
        buffer_printf(error, "%s: cannot listen on %s: %s", flag, address, problem);
    return !problem;
}

/* No shutdown(2): systemd keeps its sockets listening for the next daemon. */
void listeners_close(struct listeners *listeners) {
    struct stat file;
    if (listeners->own_path && lstat(listeners->own_path, &file) == 0 && file.st_ino == listeners->own_inode)
        unlink(listeners->own_path);
    while (listeners->count)
        close(listeners->fds[--listeners->count]);
}

static union address address_of(int fd) {
    union address address = {.storage = {0}};
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    return address;
}

void listeners_describe(const struct listeners *listeners, struct buffer *out) {
    for (size_t i = 0; i < listeners->count; i++) {
        union address address = address_of(listeners->fds[i]);
        char host[NI_MAXHOST] = "";
        char port[NI_MAXSERV] = "";
        if (i)
            buffer_add_char(out, ',');
        if (address.any.sa_family == AF_UNIX) {
            const char *path = address.local.sun_path;
            buffer_printf(out, "unix:%s%s", *path ? "" : "@", path + !*path);
            continue;
        }
        getnameinfo(&address.any, sizeof address, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
        buffer_printf(out, address.any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    }
}

bool listeners_reach_beyond_loopback(const struct listeners *listeners) {
    for (size_t i = 0; i < listeners->count; i++) {
        union address address = address_of(listeners->fds[i]);
        if (address.any.sa_family != AF_UNIX && !address_is_loopback(&address.any))
            return true;
    }
    return false;
}
