// Preloaded, this kills the process just before its Nth rename, where N is
// $KILL_AT_RENAME.

#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int renameat2(int fromFolder, const char *from, int toFolder, const char *to,
              unsigned flags) {
  static int count;
  if (++count == atoi(getenv("KILL_AT_RENAME")))
    raise(SIGKILL);
  return syscall(SYS_renameat2, fromFolder, from, toFolder, to, flags);
}

int rename(const char *from, const char *to) {
  return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
