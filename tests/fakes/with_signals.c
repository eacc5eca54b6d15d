/* Starts a command with just these signals ignored and blocked. Only the newer `env` can do that.
 * usage: with_signals [iNUMBER | bNUMBER]... /COMMAND [ARGUMENT]... */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (int number = 1; number <= 64; number++)
        signal(number, SIG_DFL);
    while (**++words != '/') {
        if (**words == 'i')
            signal(atoi(*words + 1), SIG_IGN);
        else
            sigaddset(&blocked, atoi(*words + 1));
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    return execv(*words, words);
}
