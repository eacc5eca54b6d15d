/* Prints the file that the real loader gives for a name, or its error. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct link_map *map;
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
        return printf("%s", dlerror()), 1;
    return printf("%s", map->l_name), 0;
}
