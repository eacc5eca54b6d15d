/* What the fake libraries share. FAKE_GPUS is the number of GPUs, and FAKE_FAULTS a
 * list of `kind` or `kind@gpu`, separated by commas. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int gpu_count(void)
{
    const char *count = getenv("FAKE_GPUS");
    return count ? atoi(count) : 1;
}

static int has_fault(const char *kind, int gpu)
{
    char list[512], everywhere[80], here[80];
    snprintf(list, sizeof list, ",%s,", getenv("FAKE_FAULTS") ? getenv("FAKE_FAULTS") : "");
    snprintf(everywhere, sizeof everywhere, ",%s,", kind);
    snprintf(here, sizeof here, ",%s@%d,", kind, gpu);
    return strstr(list, everywhere) || strstr(list, here);
}

/* Acts out `hang-STEP`, `crash-STEP`, `exit-STEP` and `print-STEP`. */
static void misbehave(const char *step, int gpu)
{
    char kind[64];
#define ASKED(verb) (snprintf(kind, sizeof kind, verb "-%s", step), has_fault(kind, gpu))
    if (ASKED("hang")) {
        fork(); /* The doctor must end what its child started, too. */
        for (;;)
            pause();
    }
    if (ASKED("crash"))
        abort();
    if (ASKED("exit"))
        exit(0);
    if (ASKED("print"))
        printf("{\"noise\": \"from %s\"}\n", step);
}
