/* Mounts a FUSE file system whose server never answers, then runs a command.
 * usage: dead_mount DIRECTORY COMMAND... */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char options[100];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", open("/dev/fuse", O_RDWR));
    if (mount("dead", argv[1], "fuse", 0, options) == 0)
        execv(argv[2], argv + 2);
    perror("dead_mount");
    return 99;
}
