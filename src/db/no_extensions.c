/*
 * SQLite's archive refers to the dynamic loader for extensions, which Cordon never loads. A static
 * link sends those references here (--wrap), so that the program holds no call that loads code.
 */
#include <stddef.h>

void *refuse_open(const char *path, int flags) __asm__("__wrap_dlopen");
void *refuse_symbol(void *library, const char *name) __asm__("__wrap_dlsym");
int refuse_close(void *library) __asm__("__wrap_dlclose");
const char *explain_refusal(void) __asm__("__wrap_dlerror");

void *refuse_open(const char *path, int flags)
{
    (void)path;
    (void)flags;
    return NULL;
}

void *refuse_symbol(void *library, const char *name)
{
    (void)library;
    (void)name;
    return NULL;
}

int refuse_close(void *library)
{
    (void)library;
    return -1;
}

const char *explain_refusal(void)
{
    return "Cordon loads no extensions";
}
