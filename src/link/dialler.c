#include "link/dialler.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/process.h"
#include "base/text.h"
#include "channel/messages.h"
#include "link/dialling.h"

/* Its owner's environment may hold a key. */
static List choose_environment(void)
{
    static const char *const names[] = {
        "https_proxy", "HTTPS_PROXY", "all_proxy",     "ALL_PROXY",
        "no_proxy",    "NO_PROXY",    "SSL_CERT_FILE", "SSL_CERT_DIR",
    };
    List variables = {0};
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_FREE char *variable = text_format("%s=%s", names[i], getenv(names[i]) ?: "");
        if (getenv(names[i])) {
            list_add(&variables, variable);
        }
    }
    return variables;
}

/* The owner's children inherit its memory, so no buffer may grow, or be freed unwiped. */
static bool send_and_wipe(int socket, Frame *frame)
{
    AUTO_BUFFER Buffer bytes = {0};
    buffer_reserve(&bytes, FRAME_HEADER_SIZE + frame->payload.size);
    frame_encode(frame, &bytes);
    ssize_t size = 0;
    for (size_t sent = 0; size >= 0 && sent < bytes.size; sent += (size_t)size) {
        size = TEMP_FAILURE_RETRY(send(socket, bytes.data + sent, bytes.size - sent, MSG_NOSIGNAL));
    }
    explicit_bzero(bytes.data, bytes.size);
    explicit_bzero(frame->payload.data, frame->payload.size);
    return size >= 0;
}

static int send_order(const Dialler *dialler, const DialOrder *order, Error *error)
{
    AUTO_FRAME Frame frame = {.type = DIALLING_ORDER};
    buffer_reserve(&frame.payload, DIALLING_LARGEST);
    buffer_add_optional(&frame.payload, order->url);
    buffer_add_optional(&frame.payload, order->credential);
    buffer_add_optional(&frame.payload, order->authorities);
    buffer_add_optional(&frame.payload, order->pin);
    buffer_add_optional(&frame.payload, order->greeting);
    return send_and_wipe(dialler->reports.socket, &frame)
               ? 0
               : fail(error, DIALLER_PROGRAM " did not start");
}

int dialler_start(Dialler *dialler, const DialOrder *order, Error *error)
{
    AUTO_LIST List environment = choose_environment();
    Helper helper = {
        .arguments = (const char *const[]){DIALLER_PROGRAM, NULL},
        .environment = (const char *const *)environment.items,
        .output = -1,
        .errors = STDERR_FILENO,
        .is_detached = true,
    };
    dialler->reports = (Channel){.socket = -1, .largest_payload = ERROR_MESSAGE_SIZE};
    dialler->pid = helper_start_linked(&helper, &dialler->reports.socket, error);
    if (dialler->pid < 0 || send_order(dialler, order, error) < 0) {
        dialler_done(dialler);
        return -1;
    }
    return 0;
}

int dialler_renew(Dialler *dialler, const char *credential, Error *error)
{
    AUTO_FRAME Frame frame = {.type = DIALLING_RENEW};
    buffer_add_text(&frame.payload, credential);
    return channel_send(dialler->reports.socket, &frame, error) < 0
               ? fail(error, DIALLER_PROGRAM " has ended")
               : 0;
}

DialEvent dialler_hear(Dialler *dialler, int *socket, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = channel_receive(&dialler->reports, &frame, error);
    if (event == CHANNEL_WAITING) {
        return DIAL_NOTHING;
    }
    if (event != CHANNEL_FRAME) {
        error_set(error, DIALLER_PROGRAM " has ended");
        return DIAL_REFUSED;
    }
    if (frame.type == DIALLING_CONNECTED && frame.fd_count == 1) {
        *socket = take_fd(&frame.fds[0]);
        return DIAL_CONNECTED;
    }
    message_to_error(&frame, error);
    return frame.type == DIALLING_TROUBLED ? DIAL_TROUBLED : DIAL_REFUSED;
}

/* An owner that waits for any child may have taken it already, and its number is then not ours. */
void dialler_done(Dialler *dialler)
{
    if (dialler->pid > 0 && waitpid(dialler->pid, NULL, WNOHANG) == 0) {
        kill(dialler->pid, SIGKILL);
        process_wait(dialler->pid);
    }
    channel_done(&dialler->reports);
    *dialler = DIALLER_NONE;
}
