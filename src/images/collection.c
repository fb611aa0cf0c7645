#include "images/collection.h"

#include "base/escape.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "db/audit.h"
#include "images/names.h"
#include "images/orders.h"
#include "layers/store.h"

typedef struct {
    State *state;
    const Caller *caller;
    ImageOrder order;
    const char *source;
    bool may_replace;
    Image former; /* what had the name at the start; zeroed if nothing did */
} Admission;

void arrival_done(Arrival *arrival)
{
    image_done(&arrival->image);
}

/* Nothing else is passed on: a variable such as LD_LIBRARY_PATH may lead into a workspace. */
static List helper_variables(void)
{
    static const char *const names[] = {
        "HOME",
        "USER",
        "DOCKER_CONFIG",
        "REGISTRY_AUTH_FILE",
        "XDG_CONFIG_HOME",
        "XDG_RUNTIME_DIR",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "https_proxy",
        "HTTPS_PROXY",
        "no_proxy",
        "NO_PROXY",
    };

    List variables = {0};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value) {
            list_adopt(&variables, text_format("%s=%s", names[i], value));
        }
    }
    return variables;
}

static pid_t start_helper(int *socket, Error *error)
{
    AUTO_LIST List variables = helper_variables();
    Helper helper = {
        .arguments = (const char *const[]){"cordon-image", NULL},
        .environment = (const char *const *)variables.items,
        .output = -1,
        .errors = STDERR_FILENO,
        .directory = ".",
    };
    return helper_start_linked(&helper, socket, error);
}

static int run_helper(const ImageOrder *order, Unpacked *unpacked, Error *error)
{
    CLEANUP(channel_done) Channel channel = {.largest_payload = IMAGE_LARGEST_MESSAGE};
    channel.socket = -1;
    pid_t helper = start_helper(&channel.socket, error);

    AUTO_FRAME Frame answer = {0};
    bool has_answered = helper > 0 && image_order_send(channel.socket, order, error) == 0 &&
                        channel_await(&channel, &answer, error) == CHANNEL_FRAME;
    close_fd(&channel.socket);
    if (helper < 0) {
        return -1;
    }

    int status = process_wait(helper);
    if (!has_answered) {
        return fail(error, "cordon-image ended with status %d before it was done", status);
    }
    return image_answer_read(&answer, unpacked, error);
}

static int log_image(State *state, const Caller *caller, const char *action, const Image *image,
                     Error *error)
{
    AUTO_JSON json_t *detail =
        json_pack("{sososI}", "source", json_from_text(image->source), "digest",
                  json_from_text(image->digest), "size", (json_int_t)image->size);
    AuditEvent event = {
        .caller = caller,
        .action = action,
        .target = image->name,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    return audit_append(state, &event, error);
}

static int record(const Admission *admission, const Image *image, Error *error)
{
    AUTO_IMAGE Image present = {0};
    if (image_load(admission->state, image->name, &present, error) < 0) {
        return -1;
    }
    if (!text_equals(present.layer.text, admission->former.layer.text)) {
        return fail(error, "another command has just %s the image %s",
                    present.name ? "made" : "removed", image->name);
    }
    if (image_save(admission->state, image, error) < 0) {
        return -1;
    }
    const char *action = admission->order.reference ? "image.pull" : "image.import";
    return log_image(admission->state, admission->caller, action, image, error);
}

static Arrival describe(const Admission *admission, const SandboxId *layer, Unpacked *unpacked)
{
    const Image *former = &admission->former;
    bool is_unchanged = unpacked->is_known && former->name;
    Image image = {
        .name = text_copy(admission->order.name),
        .layer = is_unchanged ? former->layer : *layer,
        .digest = take_text(&unpacked->digest),
        .source = text_copy(admission->source),
        .size = is_unchanged ? former->size : (int64_t)unpacked->size,
        .created = is_unchanged ? former->created : clock_wall(),
    };
    list_add_all(&image.environment, &unpacked->environment);
    return (Arrival){image, unpacked->disowned, is_unchanged};
}

static int fill_and_record(Admission *admission, SandboxId *layer, Arrival *arrival, Error *error)
{
    State *state = admission->state;
    AUTO_CLOSE int tree = layer_create(state, layer, error);
    if (tree < 0) {
        return -1;
    }
    AUTO_CLOSE int holder = openat(tree, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (holder < 0) {
        return fail_errno(error, "cannot open the new layer");
    }
    admission->order.layer = holder;

    AUTO_UNPACKED Unpacked unpacked = {0};
    if (run_helper(&admission->order, &unpacked, error) < 0 || layer_flush(holder, error) < 0 ||
        database_begin(state, error) < 0) {
        return -1;
    }
    *arrival = describe(admission, layer, &unpacked);
    return database_end(state, record(admission, &arrival->image, error), error);
}

/* What stays behind wastes only room, and the next collection tries again. */
static void collect_layers(State *state)
{
    Error error;
    if (layers_collect(state, &error) < 0) {
        notice("some files that no image needs are left: %s", error.message);
    }
}

static bool was_pulled(const Image *image)
{
    AUTO_IMAGE_REFERENCE ImageReference reference = {0};
    Error ignored;
    return image_reference_parse(&reference, image->source, &ignored) == 0;
}

static int look_at_name(Admission *admission, Error *error)
{
    const char *name = admission->order.name;
    int found = image_load(admission->state, name, &admission->former, error);
    if (found <= 0 || admission->may_replace) {
        return found < 0 ? -1 : 0;
    }

    if (!admission->order.reference || !was_pulled(&admission->former)) {
        return fail(error, "there is an image %s already; remove it with: cordon image rm %s", name,
                    name);
    }
    admission->order.known_digest = admission->former.digest;
    return 0;
}

static int admit(Admission *admission, Arrival *arrival, Error *error)
{
    int result = look_at_name(admission, error);
    if (result == 0) {
        /* A command that was killed may have left what now fills the disk. */
        collect_layers(admission->state);

        SandboxId layer = {0};
        result = fill_and_record(admission, &layer, arrival, error);
        layer_let_go(admission->state, layer.text);
        collect_layers(admission->state);
    }
    image_done(&admission->former);
    return result;
}

static int import_input(Admission *admission, const char *path, Arrival *arrival, Error *error)
{
    AUTO_CLOSE int input = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (input < 0) {
        return fail_errno(error, "cannot open it");
    }

    /* A pipe has no real path. */
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *spelled = from_current_directory(path);
    const char *place = real ? real : spelled;
    if (!place) {
        return fail_errno(error, "cannot find the current directory");
    }
    if (path_below(admission->state->path, place)) {
        return fail(error, "it holds Cordon's own state, %s, which no sandbox may read",
                    admission->state->path);
    }
    admission->source = admission->source ? admission->source : place;
    admission->order.input = input;
    return admit(admission, arrival, error);
}

int collection_import(State *state, const Caller *caller, const char *path, const char *name,
                      Arrival *arrival, Error *error)
{
    Admission admission = {.state = state, .caller = caller, .order = {.name = name}};
    if (import_input(&admission, path, arrival, error) < 0) {
        return fail_within(error, "cannot import %.300s", path);
    }
    return 0;
}

int collection_replace(State *state, const Caller *caller, ImageInput input, const char *name,
                       Arrival *arrival, Error *error)
{
    Admission admission = {state, caller, {.name = name}, input.source, .may_replace = true};
    if (import_input(&admission, input.path, arrival, error) < 0) {
        return fail_within(error, "cannot import %.300s", input.source ? input.source : input.path);
    }
    return 0;
}

int collection_pull(State *state, const Caller *caller, const char *reference, const char *name,
                    Arrival *arrival, Error *error)
{
    Admission admission = {
        .state = state,
        .caller = caller,
        .order = {.name = name, .reference = reference, .input = -1},
        .source = reference,
    };
    if (admit(&admission, arrival, error) < 0) {
        return fail_within(error, "cannot pull %.300s", reference);
    }
    return 0;
}

static int forget(State *state, const Caller *caller, const char *name, Error *error)
{
    AUTO_IMAGE Image image = {0};
    int found = image_load(state, name, &image, error);
    if (found == 0) {
        return fail(error, "there is no image %.300s; see: cordon image list", name);
    }
    if (found < 0 || image_delete(state, name, error) < 0) {
        return -1;
    }
    return log_image(state, caller, "image.remove", &image, error);
}

int collection_remove(State *state, const Caller *caller, const char *name, Error *error)
{
    if (database_begin(state, error) < 0) {
        return -1;
    }
    int result = database_end(state, forget(state, caller, name, error), error);
    collect_layers(state);
    return result;
}
