#include "http/listener.h"

#include "base/alloc.h"
#include "http/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { UNIX_SOCKET_MODE = 0660, SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
};

/* What --listen says: a path, or else a host and a port. */
struct place {
    const char *path, *port;
    char host[NI_MAXHOST];
};

/* Returns NULL, or what the option takes. */
static const char *parse_place(const char *text, struct place *place) {
    static const char FORMS[] = "HOST:PORT, [IPV6]:PORT or unix:PATH, such as 127.0.0.1:9478 or 0.0.0.0:9478";
    *place = (struct place){0};
    if (strncasecmp(text, "unix:", strlen("unix:")) == 0) {
        place->path = text + strlen("unix:");
        if (strncmp(place->path, "///", 3) == 0)
            place->path += 2; /* as in a URL */
        bool fits = *place->path && strlen(place->path) < sizeof((struct sockaddr_un){0}).sun_path;
        return fits ? NULL : "unix:PATH with a path of 1 to 107 bytes";
    }
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    const char *ending = bracketed ? "]:" : ":";
    size_t length = strcspn(host, bracketed ? "]" : ":/ ");
    if (!length || length >= sizeof place->host || strncmp(host + length, ending, strlen(ending)) != 0)
        return FORMS;
    memcpy(place->host, host, length);
    place->port = host + length + strlen(ending);
    size_t digits = strspn(place->port, "0123456789");
    return digits && !place->port[digits] && strtoul(place->port, NULL, 10) <= UINT16_MAX ? NULL : FORMS;
}

const char *listener_parse_option(const struct option_spec *spec, const char *text, void *field) {
    option_text(spec, text, field);
    return parse_place(text, &(struct place){0});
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

static const char *listen_on_path(struct listeners *listeners, const char *path) {
    union address address = {.local.sun_family = AF_UNIX};
    struct stat file;
    memcpy(address.local.sun_path, path, strlen(path) + 1);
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

bool listeners_open(struct listeners *listeners, const char *address, struct buffer *error) {
    struct place place;
    *listeners = (struct listeners){0};
    int activated = sd_listen_fds(false);
    if (activated)
        return adopt(listeners, activated, error);
    const char *problem = parse_place(address, &place);
    if (!problem)
        problem = place.path ? listen_on_path(listeners, place.path) : listen_on_port(listeners, &place);
    if (problem)
        buffer_printf(error, "--listen: cannot listen on %s: %s", address, problem);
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
        if (address.any.sa_family != AF_UNIX && !hosts_is_loopback(&address.any))
            return true;
    }
    return false;
}
