// load.c for HTTP/1.1, with one connection for each call in flight.
//
//   load_http PORT PATH REQUESTS IN_FLIGHT SECONDS
//
// REQUESTS holds the bodies, framed as for load.c. Any status but 200 ends the run.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// Returns the next frame.
static char *send_request(int line, const char *path, char *frame) {
    uint32_t length;
    memcpy(&length, frame + 1, sizeof length);
    char head[512];
    const char *form = "POST %s HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
                       "content-length: %u\r\n\r\n";
    struct iovec parts[] = {{head, snprintf(head, sizeof head, form, path, ntohl(length))},
                            {frame + 5, ntohl(length)}};
    if (writev(line, parts, 2) != parts[0].iov_len + parts[1].iov_len) err(1, "write");
    return frame + 5 + ntohl(length);
}

// Reads what has come. `unread` is what the reply still lacks, or 0 before its head.
static long receive(int line, long unread) {
    static char bytes[1 << 18];
    ssize_t size = read(line, bytes, sizeof bytes - 1);
    if (size <= 0) errx(1, "the connection broke");
    if (unread) return unread - size;
    bytes[size] = 0;
    char *body = strstr(bytes, "\r\n\r\n"), *length = strcasestr(bytes, "content-length:");
    if (strncmp(bytes, "HTTP/1.1 200", 12) || !body || !length) errx(1, "%.500s", bytes);
    return atol(length + 15) - (bytes + size - body - 4);
}

int main(int count, char **arguments) {
    if (count < 6) errx(2, "usage: load_http PORT PATH REQUESTS IN_FLIGHT SECONDS");
    int most = atoi(arguments[4]), file = open(arguments[3], O_RDONLY), yes = 1, in_flight = 0;
    size_t size = lseek(file, 0, SEEK_END);
    char *requests = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), *next = requests;
    if (requests == MAP_FAILED) err(1, "%s", arguments[3]);

    struct pollfd lines[most];
    double sent_at[most];
    long unread[most];
    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[1])), {htonl(INADDR_LOOPBACK)}};
    for (int n = 0; n < most; n++) {
        lines[n] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN};
        if (connect(lines[n].fd, (struct sockaddr *)&address, sizeof address)) err(1, "connect");
        setsockopt(lines[n].fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
        sent_at[n] = unread[n] = 0;
    }

    for (double end = now() + atof(arguments[5]); in_flight || now() < end;) {
        for (int n = 0; n < most; n++) {
            if (lines[n].revents && !(unread[n] = receive(lines[n].fd, unread[n]))) {
                printf("%.6f %.6f\n", sent_at[n], now() - sent_at[n]);
                sent_at[n] = 0, in_flight--;
            }
            if (!sent_at[n] && now() < end) {
                sent_at[n] = now(), in_flight++;
                next = send_request(lines[n].fd, arguments[2], next);
                next = next < requests + size ? next : requests;
            }
        }
        if (in_flight && poll(lines, most, 120000) <= 0) errx(1, "the server does not answer");
    }
}
