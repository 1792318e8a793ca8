/* A GPU's libraries are opened when they are first needed, so a program builds and starts without them. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool tp_find(char *why, void *library, const char *name, void *pointer) {
    void *function = dlsym(library, name);
    memcpy(pointer, &function, sizeof function);
    return function || tp_refuse(why, "the GPU's driver is too old to have %s.", name);
}

#define TP_DECLARE(result, name, parameters) result (*name) parameters;

#define TP_FIND(result, name, parameters) && tp_find(why, library, #name, &api->name)

/* Which of the devices to use. */
static bool tp_chosen_device(char *why, int count, int *chosen) {
    const char *setting = getenv("HL_GPU_DEVICE");
    char *end = NULL;
    const long number = setting && *setting ? strtol(setting, &end, 10) : 0;
    *chosen = (int)number;
    if (!end || (!*end && 0 <= number && number < count)) return true;
    return tp_refuse(why, "HL_GPU_DEVICE is %.40s, but the devices are numbered from 0 to %d.", setting, count - 1);
}
