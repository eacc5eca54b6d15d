/* The least that a tracer can cost: CUPTI calls back for each launch, in the runtime and in the
 * driver, and nothing is done. libcuda loads it through CUDA_INJECTION64_PATH. */
#include <cupti.h>
#include <stdlib.h>
#include <string.h>

static void nothing(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {}

int InitializeInjection(void)
{
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, nothing, NULL))
        abort();
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain <= CUPTI_CB_DOMAIN_RUNTIME_API; domain++)
        for (int id = 0; id < 2000; id++) {
            const char *name = NULL;
            cuptiGetCallbackName(domain, id, &name);
            if (name && strstr(name, "LaunchKernel") && cuptiEnableCallback(1, subscriber, domain, id))
                abort();
        }
    return 1;
}
