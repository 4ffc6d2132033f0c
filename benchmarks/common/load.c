// A gRPC load generator on nghttp2, as h2load is. Unlike h2load, it can vary the request.
//
//   load PORT PATH REQUESTS IN_FLIGHT SECONDS RATE
//
// REQUESTS is a file of gRPC frames, which are sent in turn to 127.0.0.1. With a RATE above 0,
// calls are due at even steps and are timed from then, so that a stall counts against all that it
// delays. Prints when each call was due and how long it took. Any failed call ends the run.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define HEADER(name, value) {(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0}

typedef struct {
    const uint8_t *unsent, *end;
    double due;
    int is_ok;
} Call;

static int in_flight;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *unused) {
    Call *call = source->ptr;
    size_t left = call->end - call->unsent, size = left < room ? left : room;
    memcpy(buffer, call->unsent, size);
    call->unsent += size;
    *flags |= size == left ? NGHTTP2_DATA_FLAG_EOF : 0;
    return size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t size, uint8_t flags,
                     void *unused) {
    Call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!strcmp((char *)name, "grpc-status")) call->is_ok = !strcmp((char *)value, "0");
    if (!strcmp((char *)name, "grpc-message") && size) warnx("%s", value);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *unused) {
    Call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call->is_ok) errx(1, "a call failed");
    printf("%.6f %.6f\n", call->due, now() - call->due);
    free(call);
    in_flight--;
    return 0;
}

static nghttp2_session *new_session(void) {
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_client_new(&session, callbacks, NULL);
    nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1 << 30};
    nghttp2_submit_settings(session, 0, &window, 1);
    nghttp2_session_set_local_window_size(session, 0, 0, 1 << 30);
    return session;
}

int main(int count, char **arguments) {
    if (count != 7) errx(2, "usage: load PORT PATH REQUESTS IN_FLIGHT SECONDS RATE");
    int most = atoi(arguments[4]), file = open(arguments[3], O_RDONLY), yes = 1;
    double seconds = atof(arguments[5]), rate = atof(arguments[6]);
    size_t size = lseek(file, 0, SEEK_END);
    const uint8_t *requests = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), *next = requests;
    if (requests == MAP_FAILED) err(1, "%s", arguments[3]);

    int line = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[1])), {htonl(INADDR_LOOPBACK)}};
    if (connect(line, (struct sockaddr *)&address, sizeof address)) err(1, "connect");
    setsockopt(line, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    FILE *outgoing = fdopen(line, "w");
    nghttp2_session *session = new_session();
    nghttp2_nv headers[] = {
        HEADER(":method", "POST"),     HEADER(":scheme", "http"),
        HEADER(":path", arguments[2]), HEADER(":authority", "127.0.0.1"),
        HEADER("te", "trailers"),      HEADER("content-type", "application/grpc"),
    };

    double start = now(), due = start, end = start + seconds;
    while (in_flight || due < end) {
        while (in_flight < most && due < end && due <= now()) {
            Call *call = malloc(sizeof *call);
            uint32_t length;
            memcpy(&length, next + 1, sizeof length);
            *call = (Call){next, next + 5 + ntohl(length), rate ? due : now(), 0};
            next = call->end < requests + size ? call->end : requests;
            nghttp2_data_provider body = {{.ptr = call}, read_request};
            nghttp2_submit_request(session, NULL, headers, 6, &body, call);
            in_flight++;
            due = rate ? due + 1 / rate : now();
        }
        const uint8_t *bytes;
        for (ssize_t ready; (ready = nghttp2_session_mem_send(session, &bytes)) > 0;)
            fwrite(bytes, 1, ready, outgoing);
        fflush(outgoing);

        double wait = in_flight < most && due < end ? due - now() : 0.5;
        struct timespec timeout = {0, wait < 0 ? 0 : wait > 0.5 ? 5e8 : wait * 1e9};
        if (ppoll(&(struct pollfd){line, POLLIN}, 1, &timeout, NULL) > 0) {
            static uint8_t incoming[1 << 16];
            ssize_t received = read(line, incoming, sizeof incoming);
            if (received <= 0 || nghttp2_session_mem_recv(session, incoming, received) < 0)
                errx(1, "the connection broke");
        }
        if (now() > end + 120) errx(1, "the server does not answer");
    }
}
