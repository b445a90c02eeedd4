// Preloaded, this kills the process just before its Nth rename, where N is
// $KILL_AT_RENAME. With $FAIL_INSTEAD set, that rename fails. With
// $NO_EXCHANGE set, the file system cannot exchange two names. With
// $SLOW_RENAMES set, each waits a little, so that racing processes meet.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int renameat2(int fromFolder, const char *from, int toFolder, const char *to,
              unsigned flags) {
  static int count;
  if (flags && getenv("NO_EXCHANGE")) {
    errno = EINVAL;
    return -1;
  }
  if (getenv("SLOW_RENAMES"))
    usleep(50000);
  if (++count == atoi(getenv("KILL_AT_RENAME"))) {
    if (!getenv("FAIL_INSTEAD"))
      raise(SIGKILL);
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_renameat2, fromFolder, from, toFolder, to, flags);
}

int rename(const char *from, const char *to) {
  return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
